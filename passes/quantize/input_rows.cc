#include "passes/quantize/input_rows.h"

#include <algorithm>

namespace quantize {

InputRows::InputRows(const Layer& layer, int64_t wanted, int64_t observations)
    : channels_(layer.input_channels()),
      observations_(observations),
      rows_per_observation_((wanted + observations - 1) / observations),
      // A layer in a loop is observed many times per sample.
      most_rows_(4 * wanted) {
  if (layer.kind == Layer::Kind::kDense) return;
  window_ = *Window::Parse(*layer.node);
  taps_ = {layer.weights.dims[0], layer.weights.dims[1]};
}

void InputRows::Add(const Tensor& input) {
  const Tensor images = input.rank() == 4 ? input : input.Reshaped({input.dim(0), 1, 1, channels_});
  const AxisPlacement rows = window_.Place(0, images.dim(1), taps_[0]);
  const AxisPlacement columns = window_.Place(1, images.dim(2), taps_[1]);
  const int64_t positions = images.dim(0) * rows.output_size * columns.output_size;
  const int64_t count = std::min({rows_per_observation_, positions, most_rows_ - size()});
  if (values_.empty()) values_.reserve(std::min(count * observations_, most_rows_) * width());
  for (int64_t i = 0; i < count; ++i) {
    // One position from each of `count` equal stretches, picked by the golden-ratio sequence.
    const int64_t first = i * positions / count;
    const int64_t stretch = (i + 1) * positions / count - first;
    const auto position = first + static_cast<int64_t>((((++draws_ * 0x9E3779B97F4A7C15u) >> 32) * stretch) >> 32);
    const int64_t line = position / columns.output_size;
    AddWindow(images, line / rows.output_size, line % rows.output_size * window_.strides[0] - rows.pad_before,
              position % columns.output_size * window_.strides[1] - columns.pad_before);
  }
}

void InputRows::AddWindow(const Tensor& input, int64_t image, int64_t top, int64_t left) {
  for (int64_t tap = 0; tap < taps_[0] * taps_[1]; ++tap) {
    const int64_t y = top + tap / taps_[1] * window_.dilations[0];
    const int64_t x = left + tap % taps_[1] * window_.dilations[1];
    if (y < 0 || y >= input.dim(1) || x < 0 || x >= input.dim(2)) {
      values_.insert(values_.end(), channels_, 0.0f);
    } else {
      const float* pixel = input.data<float>() + ((image * input.dim(1) + y) * input.dim(2) + x) * channels_;
      values_.insert(values_.end(), pixel, pixel + channels_);
    }
  }
}

}  // namespace quantize
