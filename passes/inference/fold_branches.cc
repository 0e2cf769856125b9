// Switch(x, known)  =>  Identity(x), and all that lies on its other port goes; a Merge with one input left is an
// Identity. Select(known, a, b)  =>  a or b. A Merge or Select whose sides are both x  =>  x.
#include "passes/inference/data_flow.h"
#include "passes/inference/steps.h"

namespace quantize::inference {
namespace {

class BranchFolder {
 public:
  BranchFolder(Graph& graph, const Evaluator::Source& source) : graph_(graph), evaluator_(source), dead_(graph) {}

  absl::StatusOr<bool> Run() {
    for (const Node* node : TopologicalOrder(graph_)) {
      if (node->Is("Merge")) {
        FoldMerge(*node);
      } else if (dead_[*node] || HasDeadPredecessor(*node)) {
        dead_[*node] = true;
      } else if (node->Is("Switch") && node->num_inputs() == 2) {
        FoldSwitch(*node);
      } else if (SelectsAsWhole(*node)) {
        FoldSelect(*node);
      }
    }
    for (const Output& output : graph_.outputs()) {
      if (dead_[*output.value.node]) {
        return InvalidArgument(
            "the output '%s' lies in a branch that inference never takes; choose another with --outputs", output.name);
      }
    }
    for (const Node* node : graph_.nodes()) {
      if (!dead_[*node] && HasDeadInput(*node))
        return InvalidArgument("%s is in a loop that cannot go on", node->label());
    }
    graph_.Remove(NodesWhere(graph_, [&](const Node& node) { return dead_[node]; }));
    return changed_;
  }

 private:
  bool HasDeadInput(const Node& node) {
    return std::any_of(node.inputs().begin(), node.inputs().end(), [&](Value input) { return dead_[*input.node]; });
  }

  bool HasDeadPredecessor(const Node& node) {
    const std::vector<const Node*>& controls = node.control_inputs();
    return HasDeadInput(node) ||
           std::any_of(controls.begin(), controls.end(), [&](const Node* in) { return dead_[*in]; });
  }

  void Forward(const Node& node, Value input) {
    MakeIdentity(graph_, node, input, node.attr<DType>("T"));
    changed_ = true;
  }

  void FoldSwitch(const Node& node) {
    const Value predicate = node.input(1);
    const std::optional<float> value = evaluator_.FindScalar(predicate);
    if (!value) return;
    const int taken = *value != 0 ? 1 : 0;
    const Node& never = graph_.Add({node.name() + "/never", "NoOp"});
    dead_[never] = true;
    graph_.ReplaceUses(node.output(1 - taken), never.output());
    graph_.ReplaceUses(node.output(taken), node.output());
    // The condition may be all that placed this node in an enclosing scope.
    if (!predicate.node->Is("Switch")) graph_.AddControlEdge(*predicate.node, node);
    Forward(node, node.input(0));
  }

  void FoldMerge(const Node& node) {
    if (IsLoopMerge(node)) {
      dead_[node] = HasDeadInput(node);
      return;
    }
    std::vector<Value> live = node.inputs();
    std::erase_if(live, [&](Value input) { return dead_[*input.node]; });
    if (live.empty()) {
      dead_[node] = true;
    } else if (live.size() == 1) {
      FoldValueIndex(node, live[0]);
      Forward(node, live[0]);
    } else if (live.size() < node.inputs().size()) {
      graph_.SetAttr(node, "N", static_cast<int64_t>(live.size()));
      graph_.SetInputs(node, std::move(live));
    } else if (const Value common = CommonInput(node); common && node.output(1).readers().empty()) {
      Forward(node, common);
    }
  }

  void FoldValueIndex(const Node& merge, Value live) {
    if (merge.output(1).readers().empty()) return;
    const auto index = std::find(merge.inputs().begin(), merge.inputs().end(), live) - merge.inputs().begin();
    const Node& constant = graph_.AddConst(merge.name() + "/index", Tensor::Scalar(static_cast<int32_t>(index)));
    graph_.AddControlEdge(merge, constant);
    graph_.ReplaceUses(merge.output(1), constant.output());
  }

  static Value CommonInput(const Node& merge) {
    const Value a = SkipIdentities(merge.input(0));
    const Value b = SkipIdentities(merge.input(1));
    if (merge.num_inputs() != 2 || !a.node->Is("Switch") || !b.node->Is("Switch") || a.port == b.port) return {};
    const bool alike = Origin(a) == Origin(b) && Origin(a.node->input(1)) == Origin(b.node->input(1));
    // Without the Switch, a loop's constant would no longer be tied to its body.
    return alike && !SkipIdentities(a.node->input(0)).node->Is("Enter") ? a.node->input(0) : Value();
  }

  void FoldSelect(const Node& node) {
    if (SkipIdentities(node.input(1)) == SkipIdentities(node.input(2))) return Forward(node, node.input(1));
    const Shape& shape = node.input(1).shape();
    const bool may_broadcast = node.Is("SelectV2") && (!shape.has_rank() || shape != node.input(2).shape());
    const std::optional<float> value = may_broadcast ? std::nullopt : evaluator_.FindScalar(node.input(0));
    if (value) Forward(node, node.input(*value != 0 ? 1 : 2));
  }

  Graph& graph_;
  Evaluator evaluator_;
  NodeSet dead_;
  bool changed_ = false;
};

}  // namespace

absl::StatusOr<bool> FoldBranches(Graph& graph, const Evaluator::Source& source) {
  ASSIGN_OR_RETURN(const bool changed, BranchFolder(graph, source).Run());
  if (changed) DropControlEdges(graph);
  return changed;
}

}  // namespace quantize::inference
