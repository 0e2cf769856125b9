#pragma once

#include <vector>

#include "rewriter/graph/traversal.h"

namespace quantize::inference {

// The same network is often built once for training, once for evaluation and once for each device. Of the `outputs` of
// such copies, those stay that are fed by placeholders and not by a `pipeline`, or else those of the first copy. If
// that one had only its share of each batch, it gets all of it.
void KeepOneTower(Graph& graph, const NodeSet& pipeline, std::vector<Value>& outputs);

}  // namespace quantize::inference
