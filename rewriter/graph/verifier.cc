#include "rewriter/graph/verifier.h"

#include "rewriter/graph/loop_ops.h"
#include "rewriter/graph/traversal.h"

namespace quantize {

absl::Status VerifyGraph(const Graph& graph) {
  NodeSet placed(graph);
  for (const Node* node : TopologicalOrder(graph)) {
    std::vector<const Node*> producers = NodesOf(node->inputs());
    for (const Node* producer : producers) {
      if (!IsNextIteration(*producer) || IsMerge(*node)) continue;
      return InvalidArgument("%s reads the NextIteration '%s', which only a loop's Merge may; read that Merge instead",
                             node->label(), producer->name());
    }
    producers.append_range(node->control_inputs());
    for (const Node* producer : producers) {
      if (producer->is_removed()) {
        return absl::InternalError(absl::StrFormat("%s reads the removed node '%s'", node->label(), producer->name()));
      }
      if (!placed[*producer] && !IsNextIteration(*producer)) {
        return InvalidArgument(
            "the graph has a cycle: %s reads '%s', which depends on it; remove that edge (a loop needs NextIteration)",
            node->label(), producer->name());
      }
    }
    placed[*node] = true;
  }
  for (const Output& output : graph.outputs()) {
    if (output.value.node->is_removed()) return absl::InternalError("the output '" + output.name + "' was removed");
  }
  for (const Node* input : graph.inputs()) {
    if (input->is_removed()) return absl::InternalError("the input '" + input->name() + "' was removed");
  }
  return absl::OkStatus();
}

}  // namespace quantize
