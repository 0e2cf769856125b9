#pragma once

#include <array>
#include <optional>

#include "quant_kernels/geometry.h"
#include "rewriter/ops/window.h"
#include "rewriter/runtime/fused/graph_reader.h"

namespace quantize::fused {

// Before and after the rows, then the columns.
using Margins = std::array<std::array<int64_t, 2>, 2>;

// The bound on window parameters, which keeps their products far inside int64.
inline bool IsModest(int64_t value, int64_t least) { return value >= least && value <= 1 << 16; }

// An image with constant margins around it.
struct Padded {
  Value image;
  Margins margins;
  float value;
};

// Matches a Pad or PadV2 of height and width alone: in float, or on codes between two Bitcasts.
std::optional<Padded> MatchPadded(const GraphReader& reader, Value value);

// A node's window, with what the nodes around it add.
struct Sliding {
  // Nothing unless the node has a valid NHWC window.
  static std::optional<Sliding> Of(const Node& node);

  // The window for an image of known size; nothing if it leaves no output.
  std::optional<kernels::Window> Place(const kernels::ImageShape& image) const;

  Window window;
  // Added to the input first.
  Margins margins = {};
  // Then the outputs are cropped, and only every so many are kept.
  Margins crops = {};
  std::array<int64_t, 2> subsampling = {1, 1};
  // The padded input must be a multiple of the dilation, as SpaceToBatchND demands.
  bool in_blocks = false;
  // QuantizedConv2D moves its windows when pixels are left over, and the kernels do not.
  bool shifts = false;
};

}  // namespace quantize::fused
