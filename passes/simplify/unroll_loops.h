#pragma once

#include "passes/pass.h"

namespace quantize {

absl::StatusOr<bool> UnrollLoops(Graph& graph, PassContext& context);

// No part of Simplify(): it is for the targets that have no Switch and Merge.
inline constexpr Pass kUnrollLoops = {
    "unroll_loops", "Repeats the body of each loop, and computes both sides of each conditional", UnrollLoops};

}  // namespace quantize
