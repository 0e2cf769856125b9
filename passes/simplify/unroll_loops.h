#pragma once

#include "passes/pass.h"

namespace quantize {

absl::StatusOr<bool> UnrollLoops(Graph& graph, PassContext& context);
absl::StatusOr<bool> ExpandRecurrentCells(Graph& graph, PassContext& context);

// No part of Simplify(): they are for the targets that have no Switch and Merge.
inline constexpr Pass kUnrollingPasses[] = {
    {"unroll_loops", "Repeats the body of each loop, and computes both sides of each conditional", UnrollLoops},
    {"expand_recurrent_cells", "Spells out TensorFlow's fused LSTM and GRU ops, step by step", ExpandRecurrentCells}};

}  // namespace quantize
