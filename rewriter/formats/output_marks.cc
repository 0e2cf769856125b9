#include "rewriter/formats/output_marks.h"

#include "rewriter/graph/traversal.h"

namespace quantize {

bool NameAndMarkOutputs(Graph& graph) {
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

}  // namespace quantize
