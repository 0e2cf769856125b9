#include "passes/inference/data_flow.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "rewriter/graph/loop_ops.h"
#include "rewriter/ops/ops.h"

namespace quantize::inference {
namespace {

bool IsCopy(const Node& node) {
  return node.IsAnyOf({"Identity", "StopGradient", "Snapshot", "PreventGradient", "CheckNumerics", "EnsureShape"});
}

bool CrossesBorder(const Node& node) { return node.IsAnyOf({"Switch", "RefSwitch", "Enter", "RefEnter"}); }

bool KeepsElements(const Node& node) {
  return IsCopy(node) || CrossesBorder(node) || node.IsAnyOf({"Reshape", "Squeeze", "ExpandDims", "Cast"});
}

Value SkipWhile(Value value, NodePredicate skip) {
  while (value && value.node->num_inputs() > 0 && skip(*value.node)) value = value.node->input(0);
  return value;
}

void RedefineInPlace(Graph& graph, const Node& node, std::string op, Attrs attrs, std::vector<Value> inputs) {
  const std::vector<const Node*> controls(node.control_inputs().begin(), node.control_inputs().end());
  graph.Redefine(node, std::move(op), std::move(attrs), std::move(inputs));
  for (const Node* control : controls) graph.AddControlEdge(*control, node);
}

}  // namespace

bool IsVariable(const Node& node) { return node.IsAnyOf({"Variable", "VariableV2", "VarHandleOp"}); }

bool IsPlaceholder(const Node& node) { return node.Is("Placeholder"); }

bool IsUpdate(const Node& node) {
  absl::string_view op = node.op();
  absl::ConsumePrefix(&op, "Resource");
  absl::ConsumePrefix(&op, "Sparse");
  return absl::StartsWith(op, "Assign") || absl::StartsWith(op, "Apply") || op == "CountUpTo" ||
         op == "StridedSliceAssign" || (absl::StartsWith(op, "Scatter") && op != "ScatterNd");
}

bool IsRandom(const Node& node) {
  absl::string_view op = node.op();
  absl::ConsumePrefix(&op, "Stateless");
  return (absl::StartsWith(op, "Random") && !absl::StrContains(op, "Queue") && !absl::StartsWith(op, "RandomGet")) ||
         absl::StartsWith(op, "TruncatedNormal") || op == "Multinomial";
}

bool IsFusedBatchNorm(const Node& node) {
  return node.IsAnyOf({"FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"}) && node.num_inputs() == 5;
}

bool UsesBatchStatistics(const Node& node) { return IsFusedBatchNorm(node) && node.attr<bool>("is_training", true); }

bool IsLayerNorm(const Node& node) {
  return UsesBatchStatistics(node) && node.input(0).node->Is("Reshape") &&
         Compatible(node.input(0).shape().dim(0), 1) && node.attr<std::string>("data_format") == "NCHW";
}

bool SelectsAsWhole(const Node& node) {
  const Shape& shape = node.input(0).shape();
  return node.num_inputs() == 3 && (node.Is("Select") ? shape.rank() <= 0 || shape.num_elements() == 1
                                                      : node.Is("SelectV2") && shape.rank() <= 0);
}

bool IsQuantizer(const Node& node) {
  return (node.op().starts_with("FakeQuant") || node.op().starts_with("QuantizeAndDequantize")) &&
         !absl::StrContains(node.op(), "Grad");
}

bool IsLayerOp(const Node& node) {
  return node.IsAnyOf({"Conv2D", "Conv3D", "DepthwiseConv2dNative", "Conv2DBackpropInput", "Conv3DBackpropInputV2",
                       "MatMul", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3", "Einsum", "Gather", "GatherV2",
                       "SparseTensorDenseMatMul", "LSTMBlockCell", "BlockLSTM", "GRUBlockCell", "CudnnRNN",
                       "QuantizedConv2D", "QuantizedMatMul"});
}

bool IsLoopMerge(const Node& node) {
  return IsMerge(node) &&
         std::any_of(node.inputs().begin(), node.inputs().end(), [](Value in) { return IsNextIteration(*in.node); });
}

Value SkipIdentities(Value value) { return SkipWhile(value, IsCopy); }

Value Origin(Value value) {
  return SkipWhile(value, [](const Node& node) { return IsCopy(node) || CrossesBorder(node); });
}

Value SkipLayoutAndCasts(Value value) { return SkipWhile(value, KeepsElements); }

std::vector<Use> UsesOfCopies(const Node& node) {
  std::vector<Use> uses;
  std::vector<const Node*> pending = {&node};
  while (!pending.empty()) {
    const Node* copy = pending.back();
    pending.pop_back();
    for (const Use& use : copy->uses()) {
      if (use.index == 0 && KeepsElements(*use.reader)) {
        pending.push_back(use.reader);
      } else {
        uses.push_back(use);
      }
    }
  }
  return uses;
}

bool FeedsQuantizerRange(const Node& node) {
  const std::vector<Use> uses = UsesOfCopies(node);
  return std::any_of(uses.begin(), uses.end(),
                     [](const Use& use) { return IsQuantizer(*use.reader) && use.index > 0; });
}

std::vector<const Node*> NodesWhere(const Graph& graph, NodePredicate predicate) {
  std::vector<const Node*> nodes = graph.nodes();
  std::erase_if(nodes, [&](const Node* node) { return !predicate(*node); });
  return nodes;
}

NodeSet ValueDescendants(const Graph& graph, const std::vector<const Node*>& roots) {
  return Descendants(graph, roots, [](const Node& reader) {
    return reader.IsAnyOf({"Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike"});
  });
}

NodeSet Ancestors(const Graph& graph, const std::vector<const Node*>& roots) {
  NodeSet reached(graph);
  for (const Node* node : AncestorsInOrder(graph, roots)) reached[*node] = true;
  return reached;
}

void InferTypesWherePossible(Graph& graph) { InferTypes(graph).IgnoreError(); }

void MakeIdentity(Graph& graph, const Node& node, Value input, DType dtype) {
  RedefineInPlace(graph, node, "Identity", {{"T", dtype}}, {input});
  graph.SetOutputTypes(node, {input.type()});
}

void MakeConst(Graph& graph, const Node& node, Tensor value) {
  graph.SetOutputTypes(node, {{value.dtype(), value.dims()}});
  if (IsPlaceholder(node)) {
    std::vector<const Node*> inputs = graph.inputs();
    std::erase(inputs, &node);
    graph.SetInputs(std::move(inputs));
  }
  // A value that was computed in a branch or a loop has to stay there.
  std::vector<const Node*> anchors;
  for (const Value input : node.inputs()) {
    const bool by_port = input.node->Is("Switch");
    anchors.push_back(
        !by_port
            ? input.node
            : AddOp(graph, node.name() + "/pivot", "Identity", {input}, {{"T", input.node->attr<DType>("T")}}).node);
  }
  RedefineInPlace(graph, node, "Const", ConstAttrs(std::move(value)), {});
  for (const Node* anchor : anchors) graph.AddControlEdge(*anchor, node);
}

Value AddOp(Graph& graph, std::string name, std::string op, std::vector<Value> inputs, Attrs attrs) {
  return graph.Add({std::move(name), std::move(op), std::move(attrs)}, std::move(inputs)).output();
}

Value AddIndices(Graph& graph, absl::string_view name, const Ints& values) {
  return graph.AddConst(name, Tensor::Vector(values).CastTo(DType::kInt32)).output();
}

Value AddCast(Graph& graph, std::string name, Value value, DType from, DType to) {
  return AddOp(graph, std::move(name), "Cast", {value}, {{"SrcT", from}, {"DstT", to}});
}

Tensor Filled(DType dtype, const Dims& dims, double value) {
  return Tensor::Of(dims, std::vector<double>(NumElements(dims), value)).CastTo(dtype);
}

}  // namespace quantize::inference
