#include "passes/quantize/weight_format.h"

#include <cmath>

namespace quantize {
namespace {

// Keeps the reciprocal of a scale, and the product of two, finite.
constexpr float kSmallestPeak = 1e-15f;

}  // namespace

std::vector<Range> WeightFormat::FullRanges(const Tensor& weights, int64_t columns) const {
  std::vector<float> lows(columns), highs(columns);
  for (const float* row = weights.data<float>(); row < weights.data<float>() + weights.size(); row += columns) {
    for (int64_t column = 0; column < columns; ++column) {
      lows[column] = std::min(lows[column], row[column]);
      highs[column] = std::max(highs[column], row[column]);
    }
  }
  if (per_tensor) {
    return {RangeOnGrid({*std::min_element(lows.begin(), lows.end()), *std::max_element(highs.begin(), highs.end())},
                        bits)};
  }
  std::vector<Range> ranges;
  for (int64_t column = 0; column < columns; ++column) {
    const float peak = std::max({-lows[column], highs[column], kSmallestPeak});
    ranges.push_back({-peak, peak});
  }
  return ranges;
}

Range RangeOnGrid(Range observed, int bits) {
  const double last = (1 << bits) - 1;
  const double low = std::min(observed.min, 0.0f);
  const double high = std::max(observed.max, low < -kSmallestPeak ? 0.0f : kSmallestPeak);
  const double zero_point = std::round(last * -low / (high - low));
  // A side that is shorter than half a step gets no code of its own.
  const double scale =
      std::max(zero_point > 0 ? -low / zero_point : 0, zero_point < last ? high / (last - zero_point) : 0);
  return {static_cast<float>(0 - zero_point * scale), static_cast<float>((last - zero_point) * scale)};
}

}  // namespace quantize
