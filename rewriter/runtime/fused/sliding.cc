#include "rewriter/runtime/fused/sliding.h"

#include <algorithm>

#include "quant_kernels/memory.h"

namespace quantize::fused {
namespace {

std::optional<kernels::WindowAxis> PlaceAxis(const Sliding& sliding, int axis, int64_t size) {
  const Window& window = sliding.window;
  const int64_t padded = size + sliding.margins[axis][0] + sliding.margins[axis][1];
  const AxisPlacement placed = window.Place(axis, padded, window.size[axis]);
  const int64_t outputs = placed.output_size - sliding.crops[axis][0] - sliding.crops[axis][1];
  kernels::WindowAxis result = {window.size[axis], window.strides[axis], window.dilations[axis]};
  const int64_t left_over = padded + placed.pad_before + placed.pad_after - result.Span(placed.output_size);
  if (outputs <= 0 || left_over < 0 || (sliding.in_blocks && padded % result.dilation != 0) ||
      (sliding.shifts && left_over >= (window.padding == Padding::kSame ? 2 : 3))) {
    return std::nullopt;
  }
  result.pad_before = sliding.margins[axis][0] + placed.pad_before - sliding.crops[axis][0] * result.stride;
  result.stride *= sliding.subsampling[axis];
  const int64_t span = result.Span(kernels::DivideUp(outputs, sliding.subsampling[axis]));
  result.pad_after = span - result.pad_before - size;
  return result;
}

}  // namespace

std::optional<Padded> MatchPadded(const GraphReader& reader, Value value) {
  const bool codes = value.dtype() != DType::kFloat;
  const Node* pad =
      reader.Op(codes ? reader.Converted(value, "Bitcast", DType::kUint8, DType::kQuint8) : value, {"Pad", "PadV2"});
  if (pad == nullptr) return std::nullopt;
  const Value image = codes ? reader.Converted(pad->input(0), "Bitcast", DType::kQuint8, DType::kUint8) : pad->input(0);
  const Ints p = reader.Indices(pad->input(1)).value_or(Ints());
  const Tensor* fill = reader.Constant(pad->input(2));
  if (!image || p.size() != 8 || (p[0] | p[1] | p[6] | p[7]) != 0 ||
      std::any_of(p.begin(), p.end(), [](int64_t margin) { return !IsModest(margin, 0); }) ||
      (pad->Is("PadV2") && (fill == nullptr || fill->size() != 1))) {
    return std::nullopt;
  }
  return Padded{image, {{{p[2], p[3]}, {p[4], p[5]}}}, fill != nullptr ? fill->ToFloats()[0] : 0};
}

std::optional<Sliding> Sliding::Of(const Node& node) {
  const absl::StatusOr<Window> window = Window::Parse(node);
  if (!window.ok() || window->layout != Layout::kNhwc) return std::nullopt;
  for (const auto& pair :
       {window->size, window->strides, window->dilations, window->explicit_padding[0], window->explicit_padding[1]}) {
    if (!IsModest(pair[0], 0) || !IsModest(pair[1], 0)) return std::nullopt;
  }
  return Sliding{*window};
}

std::optional<kernels::Window> Sliding::Place(const kernels::ImageShape& image) const {
  const std::optional<kernels::WindowAxis> rows = PlaceAxis(*this, 0, image.height);
  const std::optional<kernels::WindowAxis> columns = PlaceAxis(*this, 1, image.width);
  if (!rows || !columns) return std::nullopt;
  return kernels::Window{*rows, *columns};
}

}  // namespace quantize::fused
