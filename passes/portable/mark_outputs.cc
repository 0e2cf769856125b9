// Gives each output's node the output's name, and lists in its attribute `_graph_output` the position and port of each
// output that it provides. A GraphDef has no other place to say what its outputs are.

#include "passes/inference/to_inference.h"
#include "passes/portable/passes.h"
#include "rewriter/graph/traversal.h"

namespace quantize::portable {

absl::StatusOr<bool> MarkOutputs(Graph& graph, PassContext& /*context*/) {
  bool changed = false;
  for (const Output& output : graph.outputs())
    changed |= SplitValueName(output.name) != SplitValueName(output.value.name());
  RestoreOutputNames(graph);

  NodeMap<Ints> marks(graph);
  int64_t position = 0;
  for (const Output& output : graph.outputs()) {
    Ints& mark = marks[*output.value.node];
    mark.insert(mark.end(), {position++, output.value.port});
  }
  for (const Node* node : graph.nodes()) {
    if (node->attr<Ints>(kGraphOutputAttr) == marks[*node]) continue;
    graph.EraseAttr(*node, kGraphOutputAttr);
    if (!marks[*node].empty()) graph.SetAttr(*node, kGraphOutputAttr, marks[*node]);
    changed = true;
  }
  return changed;
}

}  // namespace quantize::portable
