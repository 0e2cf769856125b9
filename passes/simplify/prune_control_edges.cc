// Op(x) ^source  =>  Op(x)
//
// if nothing with a side effect leads to the source, and the other inputs already keep the node in the source's loop
// and branch.

#include <algorithm>

#include "passes/simplify/passes.h"
#include "passes/simplify/queries.h"
#include "passes/simplify/scopes.h"
#include "rewriter/graph/loop_ops.h"
#include "rewriter/ops/ops.h"

namespace quantize::simplify {
namespace {

NodeSet NodesAfterEffects(const Graph& graph) {
  std::vector<const Node*> pending = graph.nodes();
  std::erase_if(pending, [](const Node* node) {
    return !TraitsOf(*node).stateful || node->IsAnyOf({"NoOp", "Placeholder", "PlaceholderWithDefault"});
  });
  NodeSet reached(graph);
  while (!pending.empty()) {
    const Node* node = pending.back();
    pending.pop_back();
    if (std::exchange(reached[*node], true)) continue;
    for (const Use& use : node->uses()) pending.push_back(use.reader);
    pending.append_range(node->control_outputs());
  }
  return reached;
}

}  // namespace

absl::StatusOr<bool> PruneControlEdges(Graph& graph, PassContext& /*context*/) {
  const Scopes scopes(graph);
  const NodeSet after_effects = NodesAfterEffects(graph);
  bool changed = false;
  for (const Node* node : graph.nodes()) {
    for (const Node* source : std::vector(node->control_inputs())) {
      if (after_effects[*source]) continue;
      const Scope& scope = scopes.Of(*source);
      if (!scope.is_root() && (IsMerge(*node) || !scopes.OfInputs(*node, -1, source).Implies(scope))) continue;
      graph.RemoveControlEdge(*source, *node);
      changed = true;
    }
  }
  if (changed) Prune(graph);
  return changed;
}

}  // namespace quantize::simplify
