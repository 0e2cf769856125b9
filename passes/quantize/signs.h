#pragma once

#include "rewriter/graph/traversal.h"

namespace quantize {

// The nodes whose float results cannot be negative, whatever the graph's inputs.
NodeSet FindNonNegative(const Graph& graph);

}  // namespace quantize
