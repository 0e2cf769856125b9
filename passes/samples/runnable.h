#pragma once

#include "rewriter/graph/traversal.h"

namespace quantize {

// The nodes that an executor can compute: they and all that they depend on have a reference meaning.
NodeSet FindRunnable(const Graph& graph);

}  // namespace quantize
