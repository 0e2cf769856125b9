#pragma once

#include "passes/lower/codes.h"
#include "passes/lower/integer_weights.h"
#include "passes/quantize/computation.h"

namespace quantize {

// A layer on codes with a fixed grid, up to its biased accumulator.
absl::StatusOr<Unscaled> EmitLayer(CodeWriter& writer, const Layer& layer, IntegerWeights weights, const Codes& input);

// A per-channel scale and offset, as a 1x1 depthwise layer whose weights are exact.
Unscaled EmitAffine(CodeWriter& writer, const ChannelAffine& affine, const Codes& input);

// Codes whose step is `peak` times their grid's, with a peak for each sample.
struct RunTimeCodes {
  Codes codes;
  Value peak;
};

// Whether a layer can take a peak for each channel of each sample, as a depthwise one can.
bool TakesChannelPeaks(const Layer& layer);

RunTimeCodes QuantizeAtRunTime(CodeWriter& writer, const Layer& layer, Value input, bool is_nonnegative);

// The layer's float result.
Value EmitRunTimeLayer(CodeWriter& writer, const Layer& layer, IntegerWeights weights, const RunTimeCodes& input);

// Gathers eight-bit rows, so that only those are ever converted.
Unscaled EmitEmbedding(CodeWriter& writer, const Node& gather, const IntegerWeights& table);

}  // namespace quantize
