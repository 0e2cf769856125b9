#pragma once

#include "rewriter/graph/node.h"

namespace quantize {

// The two ends of a loop's back edge. A Merge also ends a conditional.
inline bool IsMerge(const Node& node) { return node.IsAnyOf({"Merge", "RefMerge"}); }
inline bool IsNextIteration(const Node& node) { return node.IsAnyOf({"NextIteration", "RefNextIteration"}); }

}  // namespace quantize
