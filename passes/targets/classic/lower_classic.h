#pragma once

#include "passes/pass.h"

namespace quantize {

// Turns a fake-quant graph into the per-tensor ops of docs/targets.md, with constant ranges. A layer whose weights have
// no quantizer stays float. Fails for a layer that has one on its weights but none on its input.
absl::StatusOr<bool> LowerToClassic(Graph& graph, PassContext& context);

// The same without calibration: it rounds all weights that have no quantizer, and a value that has none gets its range
// at run time, over the whole batch.
absl::StatusOr<bool> LowerToClassicWithoutData(Graph& graph, PassContext& context);

inline constexpr Pass kLowerClassic = {
    "lower_classic",
    "Replaces layers with per-tensor integer ops; a range that no FakeQuant gives is found at run time",
    LowerToClassicWithoutData};

}  // namespace quantize
