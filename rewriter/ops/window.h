#pragma once

#include <array>

#include "rewriter/graph/graph.h"

namespace quantize {

enum class Layout { kNhwc, kNchw };
enum class Padding { kValid, kSame, kExplicit };

// How a window lies along one axis of an input of known size.
struct AxisPlacement {
  int64_t output_size;
  int64_t pad_before;
  int64_t pad_after;
};

// The sliding-window attributes of a 2-D convolution, pooling or patch extraction. Axis 0 is height and 1 is width.
struct Window {
  // The one reader of strides, dilations (or rates), ksize (or ksizes), padding, explicit_paddings and data_format.
  static absl::StatusOr<Window> Parse(const Node& node);

  AxisPlacement Place(int axis, int64_t input_size, int64_t window_size) const;

  Layout layout = Layout::kNhwc;
  Padding padding = Padding::kValid;
  // Pooling and patches only: a convolution has its size in the filter.
  std::array<int64_t, 2> size = {1, 1};
  std::array<int64_t, 2> strides = {1, 1};
  std::array<int64_t, 2> dilations = {1, 1};
  // Before and after each axis, with Padding::kExplicit.
  std::array<std::array<int64_t, 2>, 2> explicit_padding = {};
};

}  // namespace quantize
