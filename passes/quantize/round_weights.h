#pragma once

#include "passes/quantize/input_rows.h"
#include "passes/quantize/insert_fake_quant.h"

namespace quantize {

struct RoundingOptions {
  WeightFormat format;
  // How many weights of a channel may make up for each other's rounding; 1 rounds each to nearest.
  int64_t group_size = 1;
  // Moves the mean of the remaining error into the bias.
  bool correct_bias = true;
};

// Rounds a layer's weights so that its output on `inputs` changes least. The rows of `inputs` were taken before the
// channels grew by `input_gains`, which may be empty.
FittedWeights RoundWeights(const Layer& layer, const InputRows& inputs, const std::vector<float>& input_gains,
                           const RoundingOptions& options);

}  // namespace quantize
