// Op(x, Enter(Const)), Op(x, Switch(Const, p):1), Op(x, Const ^pivot)  =>  Op(x, Const)
//
// The same holds for a loop variable that the body passes on unchanged, and for pure nodes on such constants, such as
// FakeQuant on weights. The reader must stay in its loop and branch through its other inputs, or through the control
// edges of the constant, which then move to it. A Merge keeps its inputs: it needs to see which of them is alive.

#include <ranges>

#include "passes/simplify/passes.h"
#include "passes/simplify/queries.h"
#include "passes/simplify/scopes.h"
#include "rewriter/graph/loop_ops.h"

namespace quantize::simplify {
namespace {

// The initial value of a loop variable that no iteration changes.
Value UnchangedLoopVariable(const Node& merge) {
  if (merge.num_inputs() != 2) return {};
  const int entry = IsEnter(*merge.input(0).node) ? 0 : 1;
  const Node& back_edge = *merge.input(1 - entry).node;
  if (!IsEnter(*merge.input(entry).node) || !back_edge.Is("NextIteration")) return {};
  Value next = back_edge.input(0);
  while (next && next.node->Is("Identity")) next = next.node->input(0);
  return next && IsSwitch(*next.node) && next.node->input(0) == merge.output() ? merge.input(entry) : Value{};
}

// For each value that depends on constants alone, an equal one outside all loops and branches.
class PlainTwins {
 public:
  PlainTwins(Graph& graph, const Scopes& scopes) : graph_(graph), scopes_(scopes), twins_(graph) {}

  Value Of(Value value) const {
    if (!value) return {};
    const Value twin = twins_[*value.node];
    if (IsMerge(*value.node) && value.port != 0) return {};
    return twin && IsPure(*value.node) && !value.node->Is("Identity") ? twin.node->output(value.port) : twin;
  }

  // The node's inputs must have been added. Returns whether it has a twin.
  bool Add(const Node& node) {
    const Value twin = Make(node);
    twins_[node] = twin;
    return static_cast<bool>(twin);
  }

  void RemoveUnused() {
    for (const Node* copy : copies_ | std::views::values | std::views::reverse) {
      if (copy->uses().empty()) graph_.Remove({copy});
    }
  }

  void PassOnNames() {
    for (const auto& [original, copy] : copies_) {
      if (original->is_removed() && !copy->is_removed()) graph_.Rename(*copy, original->name());
    }
  }

 private:
  Value Make(const Node& node) {
    if (node.IsAnyOf({"Enter", "Exit", "Switch", "Identity"})) return Of(node.input(0));
    if (node.Is("Merge")) return Of(UnchangedLoopVariable(node));
    if (!IsPure(node) || (node.inputs().empty() && !node.Is("Const"))) return {};
    std::vector<Value> inputs;
    for (const Value input : node.inputs()) {
      if (!inputs.emplace_back(Of(input))) return {};
    }
    if (scopes_.Of(node).is_root()) return node.output();
    const Node& copy = graph_.Add(node.info(), std::move(inputs));
    graph_.SetOutputTypes(copy, node.output_types());
    copies_.emplace_back(&node, &copy);
    return copy.output();
  }

  Graph& graph_;
  const Scopes& scopes_;
  NodeMap<Value> twins_;
  std::vector<std::pair<const Node*, const Node*>> copies_;
};

}  // namespace

absl::StatusOr<bool> HoistConstants(Graph& graph, PassContext& context) {
  const Scopes scopes(graph);
  PlainTwins twins(graph, scopes);
  bool changed = false;
  for (const Node* node : TopologicalOrder(graph)) {
    if (twins.Add(*node) || !IsPure(*node)) continue;
    for (int index = 0; index < node->num_inputs(); ++index) {
      const Value input = node->input(index);
      const Value twin = twins.Of(input);
      if (!twin || scopes.Of(input).is_root()) continue;
      if (!scopes.CanDetach(*node, index)) {
        if (input.constant() == nullptr) {
          context.declined.push_back({context.current_pass, node->name(), "only a constant keeps it in its branch"});
          continue;
        }
        for (const Node* anchor : input.node->control_inputs()) graph.AddControlEdge(*anchor, *node);
      }
      graph.SetInput(*node, index, twin);
      changed = true;
    }
  }
  twins.RemoveUnused();
  if (changed) Prune(graph);
  twins.PassOnNames();
  return changed;
}

}  // namespace quantize::simplify
