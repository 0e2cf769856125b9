#pragma once

#include <vector>

#include "passes/quantize/layer.h"
#include "rewriter/ops/window.h"

namespace quantize {

// A sample of what a layer's weights get multiplied with: windows of its input, each laid out [height, width, channel].
class InputRows {
 public:
  // Aims at `wanted` rows, taken evenly from `observations` tensors.
  InputRows(const Layer& layer, int64_t wanted, int64_t observations);

  void Add(const Tensor& input);

  int64_t width() const { return taps_[0] * taps_[1] * channels_; }
  int64_t size() const { return static_cast<int64_t>(values_.size()) / width(); }
  const std::vector<float>& values() const { return values_; }

 private:
  void AddWindow(const Tensor& input, int64_t image, int64_t top, int64_t left);

  Window window_;
  std::array<int64_t, 2> taps_ = {1, 1};
  int64_t channels_;
  int64_t observations_;
  int64_t rows_per_observation_;
  int64_t most_rows_;
  uint64_t draws_ = 0;
  std::vector<float> values_;
};

}  // namespace quantize
