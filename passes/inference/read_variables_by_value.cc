// ReadVariableOp(Enter(Switch(VarHandleOp)))  =>  Identity(Enter(Switch(VariableV2))), with the whole path retyped.
// Ref ops become plain ones, and whoever read the result of an update reads the variable. The updates stay, unread.
#include <map>

#include "passes/inference/data_flow.h"
#include "passes/inference/steps.h"

namespace quantize::inference {
namespace {

// Handles with one shared name are one variable.
void UniteHandles(Graph& graph) {
  std::map<std::string, const Node*> first_named;
  for (const Node* node : NodesWhere(graph, [](const Node& node) { return node.Is("VarHandleOp"); })) {
    const std::string name = node->attr<std::string>("shared_name");
    const Node* first = first_named.try_emplace(name, node).first->second;
    // Every anonymous variable of TensorFlow 2 has this name.
    const bool is_anonymous = name.empty() || name == "cd2c89b7-88b7-44c8-ad83-06c2a9158347";
    if (first != node && !is_anonymous && first->attr<Shape>("shape") == node->attr<Shape>("shape")) {
      graph.ReplaceUses(node->output(), first->output());
    }
  }
}

void ReadByValue(Graph& graph, const Node& reader, DType dtype) {
  const DType index_type = reader.attr<DType>("Tindices", DType::kInt32);
  if (reader.Is("ReadVariableOp")) {
    MakeIdentity(graph, reader, reader.input(0), dtype);
  } else if (reader.Is("VariableShape")) {
    graph.SetOp(reader, "Shape");
    graph.SetAttr(reader, "T", dtype);
  } else if (reader.IsAnyOf({"ResourceGather", "ResourceGatherNd"})) {
    if (reader.Is("ResourceGather")) {
      const auto axis = static_cast<int32_t>(reader.attr<int64_t>("batch_dims"));
      const Node& constant = graph.AddConst(reader.name() + "/axis", Tensor::Scalar(axis));
      graph.AddControlEdge(
          *AddOp(graph, reader.name() + "/indices", "Identity", {reader.input(1)}, {{"T", index_type}}).node, constant);
      graph.SetInputs(reader, {reader.input(0), reader.input(1), constant.output()});
      graph.SetAttr(reader, "Taxis", DType::kInt32);
    }
    graph.SetOp(reader, reader.Is("ResourceGather") ? "GatherV2" : "GatherNd");
    graph.SetAttr(reader, "Tparams", dtype);
    graph.EraseAttr(reader, "dtype");
    graph.EraseAttr(reader, "validate_indices");
  }
}

void FollowHandle(Graph& graph, const Node& variable, NodeSet& retyped) {
  const DType dtype = variable.attr<DType>("dtype");
  graph.SetOp(variable, "VariableV2");
  graph.EraseAttr(variable, "_output_shapes");
  std::vector<const Node*> pending = {&variable};
  while (!pending.empty()) {
    const Node* carrier = pending.back();
    pending.pop_back();
    for (const Use& use : std::vector(carrier->uses())) {
      const Node& reader = *use.reader;
      if (reader.attr<DType>("T") == DType::kResource &&
          reader.IsAnyOf({"Identity", "Enter", "Exit", "Switch", "Merge", "NextIteration", "StopGradient"})) {
        graph.SetAttr(reader, "T", dtype);
        graph.EraseAttr(reader, "_output_shapes");
        if (!std::exchange(retyped[reader], true)) pending.push_back(&reader);
      } else if (use.index == 0 && (!reader.op().starts_with("ResourceGather") || reader.num_inputs() == 2)) {
        ReadByValue(graph, reader, dtype);
      }
    }
  }
}

bool ReadsWithin(Value value, const Node& variable, int steps) {
  const Node& node = *Origin(value).node;
  if (&node == &variable) return true;
  return steps > 0 && node.num_inputs() == 2 &&
         (ReadsWithin(node.input(0), variable, steps - 1) || ReadsWithin(node.input(1), variable, steps - 1));
}

// Whether `update` only parks a value for `read` to pick up. Averages, counters and ranges are learned state instead.
bool IsScratchWrite(const Node& update, const Node& read) {
  if (!update.IsAnyOf({"Assign", "AssignVariableOp"}) || update.num_inputs() != 2) return false;
  const Node& value = *Origin(update.input(1)).node;
  const Node& dividend = value.Is("RealDiv") && value.num_inputs() == 2 ? *Origin(value.input(0)).node : value;
  const bool is_debiased = IsVariable(dividend) || IsUpdate(dividend);
  return !is_debiased && !ReadsWithin(update.input(1), *Origin(update.input(0)).node, 3) && !FeedsQuantizerRange(read);
}

void BypassUpdates(Graph& graph) {
  for (const Node* update : TopologicalOrder(graph)) {
    if (!IsUpdate(*update) || update->num_inputs() == 0) continue;
    for (const Node* read : update->control_outputs()) {
      const bool reads_it = read->Is("ReadVariableOp") && Origin(read->input(0)) == Origin(update->input(0));
      if (reads_it && IsScratchWrite(*update, *read)) {
        MakeIdentity(graph, *read, update->input(1), read->attr<DType>("dtype"));
      }
    }
    if (update->uses().empty() && !update->is_graph_output()) continue;
    const Value result =
        AddOp(graph, update->name() + "/read", "Identity", {update->input(IsScratchWrite(*update, *update) ? 1 : 0)},
              {{"T", update->attr<DType>("T")}});
    graph.AddControlEdge(*update, *result.node);
    graph.ReplaceUses(update->output(), result);
  }
}

}  // namespace

void ReadVariablesByValue(Graph& graph) {
  for (const Node* node : graph.nodes()) {
    if (node->IsAnyOf({"RefSwitch", "RefEnter", "RefExit", "RefMerge", "RefNextIteration", "RefIdentity"})) {
      graph.SetOp(*node, node->op().substr(3));
    } else if (node->IsAnyOf({"IsVariableInitialized", "VarIsInitializedOp"})) {
      MakeConst(graph, *node, Tensor::Scalar(true));
    }
  }
  UniteHandles(graph);
  BypassUpdates(graph);
  NodeSet retyped(graph);
  for (const Node* node : graph.nodes()) {
    if (node->Is("VarHandleOp")) FollowHandle(graph, *node, retyped);
  }
}

}  // namespace quantize::inference
