#pragma once

#include <vector>

#include "passes/quantize/layer.h"

namespace quantize {

// A matrix of whole numbers with a scale for each column: weight = steps * scale.
struct IntegerWeights {
  Dims dims;
  std::vector<int16_t> steps;
  // Negative for a channel whose grid is mirrored.
  std::vector<double> scales;
  // Every step + zero_point is in 0..255.
  int zero_point = 128;
  // The learned grids had no zero point in common, so the values were rounded again.
  bool requantized = false;

  // step + zero_point as quint8 or uint8, or the steps themselves as int8.
  Tensor Stored(DType dtype) const;
  // Multiplies a column's scale by `factor` and divides its steps by it.
  void Rescale(size_t column, double factor);
};

// Exactly the values that the weights' quantizer gives, around the preferred zero point if they fit it.
absl::StatusOr<IntegerWeights> ToIntegers(const Weights& weights, int64_t columns, int preferred_zero_point = 128);

// Fails if the layer's bias holds NaN or infinity.
absl::StatusOr<std::vector<float>> FiniteBias(const Layer& layer);

struct IntegerBias {
  std::vector<int32_t> steps;
  // The largest 255 * sum(|weight|) + |bias| of any channel, in steps.
  int64_t reach = 0;
};

// Rounds a bias to the accumulator's steps. A channel that could pass `limit` gets coarser weights: that happens only
// when they are negligible beside the bias, or sum far more products than any real layer.
IntegerBias FitAccumulator(IntegerWeights& weights, const std::vector<float>& bias, double input_scale, int64_t limit);

}  // namespace quantize
