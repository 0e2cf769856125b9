#include "passes/lower/integer_weights.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "rewriter/ops/grid.h"
#include "rewriter/ops/ops.h"

namespace quantize {
namespace {

struct StepRange {
  int16_t low = 0;
  int16_t high = 0;

  bool Fits(int zero_point) const { return low + zero_point >= 0 && high + zero_point <= 255; }
  bool FitsMirrored(int zero_point) const { return zero_point - high >= 0 && zero_point - low <= 255; }
};

std::vector<StepRange> ColumnRanges(const IntegerWeights& weights) {
  const size_t columns = weights.scales.size();
  std::vector<int16_t> lows(columns), highs(columns);
  for (size_t row = 0; row < weights.steps.size(); row += columns) {
    for (size_t column = 0; column < columns; ++column) {
      const int16_t step = weights.steps[row + column];
      lows[column] = std::min(lows[column], step);
      highs[column] = std::max(highs[column], step);
    }
  }
  std::vector<StepRange> ranges;
  for (size_t column = 0; column < columns; ++column) ranges.push_back({lows[column], highs[column]});
  return ranges;
}

// The quantized ops take one zero point for all channels. Folding a negative BatchNorm scale mirrors a channel's grid,
// which a negative scale undoes.
void UnifyZeroPoint(IntegerWeights& weights, const std::vector<Grid>& grids, int preferred) {
  const std::vector<StepRange> ranges = ColumnRanges(weights);
  std::vector<int> candidates = {preferred};
  for (const Grid& grid : grids) {
    if (!std::ranges::contains(candidates, grid.zero_point)) {
      candidates.push_back(grid.zero_point);
    }
  }
  const auto chosen = std::find_if(candidates.begin(), candidates.end(), [&](int zero_point) {
    return std::all_of(ranges.begin(), ranges.end(),
                       [&](StepRange range) { return range.Fits(zero_point) || range.FitsMirrored(zero_point); });
  });
  weights.requantized = chosen == candidates.end();
  weights.zero_point = weights.requantized ? 128 : *chosen;
  for (size_t column = 0; column < ranges.size(); ++column) {
    const StepRange range = ranges[column];
    if (range.Fits(weights.zero_point)) continue;
    weights.Rescale(column,
                    range.FitsMirrored(weights.zero_point) ? -1 : std::max<int>(-range.low, range.high) / 127.0);
  }
}

// TensorFlow's optimizer replaces a QuantizedMatMul with zeros if every code of its weights is 0.
void AvoidAllZeroCodes(IntegerWeights& weights) {
  const auto is_zero_code = [&](int16_t step) { return step + weights.zero_point == 0; };
  if (!std::all_of(weights.steps.begin(), weights.steps.end(), is_zero_code)) return;
  if (weights.zero_point < 255) {
    ++weights.zero_point;
    return;
  }
  for (size_t column = 0; column < weights.scales.size(); ++column) weights.Rescale(column, 255.0 / 254);
}

std::vector<int64_t> ColumnReach(const IntegerWeights& weights) {
  std::vector<uint32_t> sums(weights.scales.size());
  for (size_t row = 0; row < weights.steps.size(); row += sums.size()) {
    for (size_t column = 0; column < sums.size(); ++column) sums[column] += std::abs(weights.steps[row + column]);
  }
  std::vector<int64_t> reach;
  for (const int64_t sum : sums) reach.push_back(255 * sum);
  return reach;
}

}  // namespace

void IntegerWeights::Rescale(size_t column, double factor) {
  for (size_t i = column; i < steps.size(); i += scales.size()) {
    steps[i] = static_cast<int16_t>(std::lround(steps[i] / factor));
  }
  scales[column] *= factor;
}

Tensor IntegerWeights::Stored(DType dtype) const {
  const int offset = dtype == DType::kInt8 ? 0 : zero_point;
  Tensor stored = Tensor::Uninitialized(dtype, dims);
  std::transform(steps.begin(), steps.end(), stored.mutable_data<uint8_t>(),
                 [offset](int16_t step) { return static_cast<uint8_t>(step + offset); });
  return stored;
}

absl::StatusOr<IntegerWeights> ToIntegers(const Weights& weights, int64_t columns, int preferred_zero_point) {
  ASSIGN_OR_RETURN(const std::vector<Grid> grids, GridsOf(*weights.quantizer));
  std::vector<Tensor> inputs;
  for (const Value input : weights.quantizer->inputs()) inputs.push_back(*input.constant());
  ASSIGN_OR_RETURN(const std::vector<Tensor> rounded, Evaluate(*weights.quantizer, inputs));

  IntegerWeights result{weights.dims, std::vector<int16_t>(rounded[0].size())};
  std::vector<float> inverse_scales;
  for (int64_t column = 0; column < columns; ++column) {
    const float scale = grids[column % grids.size()].scale;
    result.scales.push_back(scale > 0 ? scale : 1);
    inverse_scales.push_back(scale > 0 ? 1 / scale : 0);
  }
  const float* values = rounded[0].data<float>();
  for (size_t row = 0; row < result.steps.size(); row += columns) {
    for (int64_t column = 0; column < columns; ++column) {
      // The product is within rounding of a whole number above -256, so truncation after the shift rounds it.
      const float shifted = values[row + column] * inverse_scales[column] + 256.5f;
      result.steps[row + column] =
          static_cast<int16_t>(static_cast<int>(std::min(std::max(0.0f, shifted), 512.0f)) - 256);
    }
  }
  UnifyZeroPoint(result, grids, preferred_zero_point);
  AvoidAllZeroCodes(result);
  return result;
}

absl::StatusOr<std::vector<float>> FiniteBias(const Layer& layer) {
  std::vector<float> bias = layer.Bias();
  if (std::all_of(bias.begin(), bias.end(), [](float value) { return std::isfinite(value); })) return bias;
  return InvalidArgument("the bias of %s holds NaN or infinity; use a checkpoint from before training diverged",
                         layer.node->label());
}

IntegerBias FitAccumulator(IntegerWeights& weights, const std::vector<float>& bias, double input_scale, int64_t limit) {
  for (;;) {
    const std::vector<int64_t> products = ColumnReach(weights);
    IntegerBias result;
    for (size_t column = 0; column < bias.size(); ++column) {
      const double steps = std::round(bias[column] / (input_scale * weights.scales[column]));
      const double reach = static_cast<double>(products[column]) + std::abs(steps);
      if (reach > static_cast<double>(limit)) {
        weights.Rescale(column, 1.25 * reach / static_cast<double>(limit));
      } else {
        result.steps.push_back(static_cast<int32_t>(steps));
        result.reach = std::max(result.reach, static_cast<int64_t>(reach));
      }
    }
    if (result.steps.size() == bias.size()) return result;
  }
}

}  // namespace quantize
