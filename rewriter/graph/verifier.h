#pragma once

#include "rewriter/graph/graph.h"

namespace quantize {

// Checks the structure: every edge and output leads to a live node, and every cycle passes through NextIteration.
// InferTypes checks what depends on the ops.
absl::Status VerifyGraph(const Graph& graph);

}  // namespace quantize
