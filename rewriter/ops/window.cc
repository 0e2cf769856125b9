#include "rewriter/ops/window.h"

#include "rewriter/ops/shapes.h"
#include "rewriter/ops/sweep.h"

namespace quantize {
namespace {

constexpr int64_t kMaxExtent = (int64_t{1} << 31) - 1;

// The window attributes for any number of spatial axes.
struct WindowAttrs {
  Layout layout;
  Padding padding;
  Ints size;
  Ints strides;
  Ints dilations;
  // Before and after each axis.
  Ints explicit_padding;
};

// The spatial entries of an attribute that has `per_axis` for every axis, and `neutral` for the batch and channels.
absl::StatusOr<Ints> SpatialEntries(const Node& node, const char* name, Layout layout, int spatial_rank, int per_axis,
                                    int64_t neutral) {
  const int length = (spatial_rank + 2) * per_axis;
  Ints entries = node.attr<Ints>(name);
  if (entries.empty()) entries.assign(length, neutral);
  REQUIRE(entries.size() == length, "%s must have %d entries", name, length);
  const int first = (layout == Layout::kNchw ? 2 : 1) * per_axis;
  const int last = first + spatial_rank * per_axis;
  for (int i = 0; i < length; ++i) {
    REQUIRE(entries[i] >= neutral && entries[i] <= kMaxExtent, "%s holds %d, which is out of range", name, entries[i]);
    if ((i < first || i >= last) && entries[i] != neutral) {
      return Unsupported("%s must be %d for the batch and the channels", name, neutral);
    }
  }
  return ops::AxesOf(entries, first, last);
}

absl::StatusOr<Padding> ParsePadding(const Node& node) {
  const auto padding = node.attr<std::string>("padding");
  if (padding == "VALID") return Padding::kValid;
  if (padding == "SAME") return Padding::kSame;
  REQUIRE(padding == "EXPLICIT", "padding is '%s', but must be VALID, SAME or EXPLICIT", padding);
  return Padding::kExplicit;
}

absl::StatusOr<WindowAttrs> ParseAttrs(const Node& node, int spatial_rank) {
  WindowAttrs attrs;
  ASSIGN_OR_RETURN(attrs.layout, ops::ParseLayout(node));
  ASSIGN_OR_RETURN(attrs.padding, ParsePadding(node));
  const auto factors = [&](const char* name, const char* synonym) {
    return SpatialEntries(node, node.attrs().contains(synonym) ? synonym : name, attrs.layout, spatial_rank, 1, 1);
  };
  ASSIGN_OR_RETURN(attrs.size, factors("ksize", "ksizes"));
  ASSIGN_OR_RETURN(attrs.strides, factors("strides", "strides"));
  ASSIGN_OR_RETURN(attrs.dilations, factors("dilations", "rates"));
  ASSIGN_OR_RETURN(attrs.explicit_padding, SpatialEntries(node, "explicit_paddings", attrs.layout, spatial_rank, 2, 0));
  return attrs;
}

// The output size is negative if the window is much larger than the input.
AxisPlacement PlaceWindow(Padding padding, int64_t input, int64_t size, int64_t stride, int64_t dilation,
                          std::array<int64_t, 2> explicit_padding) {
  const int64_t span = (size - 1) * dilation + 1;
  if (padding == Padding::kSame) {
    const int64_t output = (input + stride - 1) / stride;
    const int64_t total = std::max<int64_t>((output - 1) * stride + span - input, 0);
    return {output, total / 2, total - total / 2};
  }
  if (padding == Padding::kValid) explicit_padding = {};
  const auto [before, after] = explicit_padding;
  return {(input + before + after - span + stride) / stride, before, after};
}

}  // namespace

absl::StatusOr<Window> Window::Parse(const Node& node) {
  ASSIGN_OR_RETURN(const WindowAttrs attrs, At(node.label(), ParseAttrs(node, 2)));
  Window window{attrs.layout, attrs.padding};
  for (size_t axis = 0; axis < 2; ++axis) {
    window.size[axis] = attrs.size[axis];
    window.strides[axis] = attrs.strides[axis];
    window.dilations[axis] = attrs.dilations[axis];
    window.explicit_padding[axis] = {attrs.explicit_padding[2 * axis], attrs.explicit_padding[2 * axis + 1]};
  }
  return window;
}

AxisPlacement Window::Place(int axis, int64_t input_size, int64_t window_size) const {
  return PlaceWindow(padding, input_size, window_size, strides[axis], dilations[axis], explicit_padding[axis]);
}

namespace ops {

absl::StatusOr<Layout> ParseLayout(const Node& node) {
  const auto format = node.attr<std::string>("data_format", "NHWC");
  if (format == "NHWC" || format == "NDHWC") return Layout::kNhwc;
  if (format == "NCHW" || format == "NCDHW") return Layout::kNchw;
  return Unsupported("data_format is '%s', but must be NHWC or NCHW", format);
}

absl::StatusOr<Sweep> Sweep::Of(const Node& node, const Shape& input, const Shape& filter) {
  Sweep sweep;
  sweep.spatial_rank = input.rank() - 2;
  ASSIGN_OR_RETURN(const WindowAttrs attrs, ParseAttrs(node, sweep.spatial_rank));
  const bool channels_first = attrs.layout == Layout::kNchw;
  sweep.layout = attrs.layout;
  sweep.padding = attrs.padding;
  sweep.batch = input.dim(0);
  sweep.channels = input.dim(channels_first ? 1 : -1);
  for (int i = 0; i < sweep.spatial_rank; ++i) {
    Axis& axis = sweep.axes[3 - sweep.spatial_rank + i];
    axis = {input.dim(i + (channels_first ? 2 : 1)),
            filter.has_rank() ? filter.dim(i) : attrs.size[i],
            attrs.strides[i],
            attrs.dilations[i],
            0,
            kUnknownDim};
    REQUIRE(axis.size != 0, "its filter %s is empty", ToString(filter));
    if (axis.input == kUnknownDim || axis.size == kUnknownDim) continue;
    const int64_t* pads = attrs.explicit_padding.data() + i + i;
    const AxisPlacement placement =
        PlaceWindow(attrs.padding, axis.input, axis.size, axis.stride, axis.dilation, {pads[0], pads[1]});
    REQUIRE(placement.output_size >= 0, "its input %s is smaller than its window", ToString(input));
    axis.pad_before = placement.pad_before;
    axis.output = placement.output_size;
  }
  return sweep;
}

}  // namespace ops
}  // namespace quantize
