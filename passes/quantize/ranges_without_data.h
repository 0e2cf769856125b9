#pragma once

#include "passes/quantize/activation_ranges.h"
#include "passes/quantize/batch_norm_moments.h"
#include "passes/quantize/placement.h"
#include "passes/samples/batches.h"

namespace quantize {

// Estimates ranges from what training left in the graph. Noise within `input_ranges` runs through the simplified graph,
// and wherever a BatchNorm was, each channel is set back to the mean and deviation that real data gave it. A site that
// lies too many layers behind the last such anchor gets no range.
absl::StatusOr<ActivationRanges> RangesWithoutData(const Graph& graph, const PlacementOptions& options,
                                                   const BatchNormMoments& moments, const Ranges& input_ranges,
                                                   const RunSettings& settings);

}  // namespace quantize
