#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "passes/samples/range.h"
#include "rewriter/graph/tensor.h"

namespace quantize {

// The largest few of a stream of numbers, largest first.
class TopValues {
 public:
  static constexpr int kCapacity = 8;

  void Add(float value);
  std::span<const float> values() const { return {values_.data(), count_}; }

 private:
  std::array<float, kCapacity> values_ = {};
  size_t count_ = 0;
};

// What calibration learns of one tensor, in memory that does not grow with the samples.
struct TensorStatistics {
  // Returns false if the tensor holds NaN or infinity.
  bool Add(const Tensor& tensor);
  Range Observed() const;

  // The last axis, or 1 to treat the tensor as a whole. Set before the first Add().
  int64_t channels = 1;
  int64_t observations = 0;
  // Elements per channel, over all observations.
  int64_t positions = 0;
  // By channel: each observation's maximum, and its negated minimum.
  std::vector<TopValues> highs;
  std::vector<TopValues> lows;
};

// Counts of the non-zero values in equal bins; the end bins take what lies outside.
struct Histogram {
  static constexpr int kBins = 2048;

  void Add(const Tensor& tensor);
  double bin_width() const { return (double{range.max} - range.min) / kBins; }

  Range range;
  std::vector<double> counts = std::vector<double>(kBins);
};

}  // namespace quantize
