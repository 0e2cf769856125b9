#pragma once

#include <array>

#include "rewriter/ops/call.h"
#include "rewriter/ops/window.h"

namespace quantize::ops {

// A window's way over one input of two or three spatial axes. An image counts as a volume of depth 1.
struct Sweep {
  struct Axis {
    int64_t input = 1;
    int64_t size = 1;
    int64_t stride = 1;
    int64_t dilation = 1;
    int64_t pad_before = 0;
    int64_t output = 1;
  };

  // `input` has rank 4 or 5. `filter` begins with the window's sizes; without one, they are an attribute.
  static absl::StatusOr<Sweep> Of(const Node& node, const Shape& input, const Shape& filter = Shape());

  // In the node's layout.
  Shape OutputShape(int64_t output_channels) const;
  // Between the node's layout and channels last.
  Tensor ToChannelsLast(const Tensor& x) const;
  Tensor FromChannelsLast(const Tensor& x) const;
  // Channels last.
  Dims OutputDims(int64_t output_channels) const;

  int64_t taps() const { return axes[0].size * axes[1].size * axes[2].size; }
  // Over the whole batch.
  int64_t output_pixels() const { return batch * axes[0].output * axes[1].output * axes[2].output; }

  // Calls visit(tap, input pixel) for each tap of an output pixel's window that does not lie in the padding.
  template <class Visitor>
  void ForEachTap(int64_t pixel, Visitor visit) const {
    std::array<Span, 3> spans;
    const int64_t image = Locate(pixel, spans);
    for (int64_t d = spans[0].first; d < spans[0].last; ++d) {
      const int64_t plane = image * axes[0].input + spans[0].origin + d * axes[0].dilation;
      for (int64_t h = spans[1].first; h < spans[1].last; ++h) {
        const int64_t row = plane * axes[1].input + spans[1].origin + h * axes[1].dilation;
        for (int64_t w = spans[2].first; w < spans[2].last; ++w) {
          visit((d * axes[1].size + h) * axes[2].size + w,
                row * axes[2].input + spans[2].origin + w * axes[2].dilation);
        }
      }
    }
  }

  Layout layout = Layout::kNhwc;
  Padding padding = Padding::kValid;
  int spatial_rank = 2;
  int64_t batch = 0;
  int64_t channels = 0;
  std::array<Axis, 3> axes;

 private:
  // Where tap 0 falls on an axis, and the taps that fall inside the input.
  struct Span {
    int64_t origin;
    int64_t first;
    int64_t last;
  };

  // Returns the pixel's image.
  int64_t Locate(int64_t pixel, std::array<Span, 3>& spans) const;
};

// Reads data_format.
absl::StatusOr<Layout> ParseLayout(const Node& node);

// A vector of one value for each channel, shaped to broadcast over a tensor of this layout and rank.
Tensor AlongChannels(const Tensor& vector, Layout layout, int rank);

// The convolution of floats, channels last, with a filter [taps..., channels per group, outputs]. `Sum` is float, or
// int32_t for an exact result from whole numbers within 255 of zero.
template <class Sum>
Tensor Convolve(const Sweep& sweep, const Tensor& x, const Tensor& filter);

}  // namespace quantize::ops
