#pragma once

#include <vector>

#include "rewriter/graph/traversal.h"

namespace quantize::inference {

// The nodes on which nothing depends. They are taken before any step runs, since the steps leave more behind.
std::vector<const Node*> FindTips(const Graph& graph);

// The predictions of a graph that is in inference mode but still holds its losses and gradients: the `tips` of the
// forward pass that need no labels, and the values that the losses and metrics judge. If the graph has inputs, those
// that need no others are preferred. `pipeline` marks the placeholders that stand for queues and iterators.
std::vector<Value> FindOutputs(Graph& graph, const std::vector<const Node*>& tips, const NodeSet& pipeline);

}  // namespace quantize::inference
