#include "passes/samples/runnable.h"

#include "rewriter/ops/ops.h"

namespace quantize {

NodeSet FindRunnable(const Graph& graph) {
  NodeSet is_input(graph);
  for (const Node* input : graph.inputs()) is_input[*input] = true;
  std::vector<const Node*> pending = graph.nodes();
  std::erase_if(pending, [&](const Node* node) {
    const OpTraits traits = TraitsOf(*node);
    return traits.evaluable || traits.control_flow || is_input[*node];
  });
  NodeSet runnable(graph, true);
  while (!pending.empty()) {
    const Node* node = pending.back();
    pending.pop_back();
    if (!std::exchange(runnable[*node], false)) continue;
    for (const Use& use : node->uses()) pending.push_back(use.reader);
    pending.append_range(node->control_outputs());
  }
  return runnable;
}

}  // namespace quantize
