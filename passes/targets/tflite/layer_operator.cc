#include "passes/targets/tflite/layer_operator.h"

namespace quantize::tflite {
namespace {

lite::Padding PaddingOf(const Window& window) {
  return window.padding == Padding::kSame ? lite::Padding::SAME : lite::Padding::VALID;
}

int64_t ReachOf(const Node& layer, const Window& window, int axis) {
  return (layer.input(1).shape().dim(axis) - 1) * window.dilations[axis] + 1;
}

// Whether the last window of SAME padding can end before the input does. XNNPACK then shifts all windows.
bool MayStopShort(const Node& layer, const Window& window, int axis) {
  const int64_t size = layer.input(0).shape().dim(1 + axis), stride = window.strides[axis];
  return ReachOf(layer, window, axis) < (size == kUnknownDim ? stride : (size - 1) % stride + 1);
}

absl::StatusOr<Ints> SamePaddings(const Node& layer, const Window& window) {
  Ints paddings(8);
  for (const int axis : {0, 1}) {
    const int64_t size = layer.input(0).shape().dim(1 + axis);
    // In the other cases, the padding for one pixel gives the same windows at every size.
    if (size == kUnknownDim && window.strides[axis] > 1 && ReachOf(layer, window, axis) > 2) {
      return Unsupported("its padding depends on the size of its input; give --input-shape");
    }
    const AxisPlacement placed = window.Place(axis, std::max<int64_t>(size, 1), layer.input(1).shape().dim(axis));
    paddings[2 + 2 * axis] = placed.pad_before;
    paddings[3 + 2 * axis] = placed.pad_after;
  }
  return paddings == Ints(8) ? Ints() : paddings;
}

}  // namespace

absl::StatusOr<LayerOperator> LayerOperator::For(const Node& layer) {
  if (layer.Is("MatMul")) return LayerOperator{Layer::Kind::kDense};
  if (!layer.input(1).shape().is_static()) return Unsupported("the shape of its filter is not known");
  LayerOperator form{layer.Is("Conv2D") ? Layer::Kind::kConv : Layer::Kind::kDepthwise};
  if (form.kind == Layer::Kind::kDepthwise) form.depth_multiplier = static_cast<int>(layer.input(1).shape().dim(3));
  ASSIGN_OR_RETURN(form.window, ParseWindow(layer));
  if (form.window.padding == Padding::kSame &&
      (MayStopShort(layer, form.window, 0) || MayStopShort(layer, form.window, 1))) {
    ASSIGN_OR_RETURN(form.paddings, SamePaddings(layer, form.window));
    form.window.padding = Padding::kValid;
  }
  return form;
}

TensorId LayerOperator::PadInput(Translation& out, TensorId x) const {
  if (paddings.empty()) return x;
  TensorSpec padded = out.Like(x);
  Dims dims = padded.extent.shape.dims();
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    const int64_t added = paddings[2 * axis] + paddings[2 * axis + 1];
    if (dims[axis] != kUnknownDim) dims[axis] += added;
    padded.extent.initial[axis] += added;
  }
  padded.extent.shape = dims;
  return out.Apply(Op::PAD, {x, out.Reshape(out.Indices(paddings), Extent::Fixed({4, 2}))}, padded);
}

Op LayerOperator::op() const {
  return kind == Layer::Kind::kDense  ? Op::FULLY_CONNECTED
         : kind == Layer::Kind::kConv ? Op::CONV_2D
                                      : Op::DEPTHWISE_CONV_2D;
}

TensorId LayerOperator::Arrange(Translation& out, TensorId weights) const {
  if (kind == Layer::Kind::kDense) return out.Transpose(weights, {1, 0});
  if (kind == Layer::Kind::kConv) return out.Transpose(weights, {3, 0, 1, 2});
  const Dims& dims = out.spec(weights).extent.initial;
  return out.Reshape(weights, Extent::Fixed({1, dims[0], dims[1], dims[2] * dims[3]}));
}

Options LayerOperator::OptionsWith(Translation& out, Activation activation) const {
  const auto [stride_h, stride_w] = window.strides;
  const auto [dilation_h, dilation_w] = window.dilations;
  if (kind == Layer::Kind::kDense) return lite::CreateFullyConnectedOptions(out.file(), activation);
  if (kind == Layer::Kind::kConv) {
    return lite::CreateConv2DOptions(out.file(), PaddingOf(window), stride_w, stride_h, activation, dilation_w,
                                     dilation_h);
  }
  return {lite::CreateDepthwiseConv2DOptions(out.file(), PaddingOf(window), stride_w, stride_h, depth_multiplier,
                                             activation, dilation_w, dilation_h),
          dilation_h * dilation_w > 1 ? 2 : 1};
}

absl::StatusOr<Window> ParseWindow(const Node& node) {
  ASSIGN_OR_RETURN(const Window window, Window::Parse(node));
  if (window.layout != Layout::kNhwc) return Unsupported("its layout is not NHWC");
  if (window.padding == Padding::kExplicit) return Unsupported("its padding is neither SAME nor VALID");
  return window;
}

Options PoolOptions(Translation& out, const Window& window) {
  return lite::CreatePool2DOptions(out.file(), PaddingOf(window), window.strides[1], window.strides[0], window.size[1],
                                   window.size[0]);
}

}  // namespace quantize::tflite
