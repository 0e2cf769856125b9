#include "passes/targets/tflite/layer_operator.h"

namespace quantize::tflite {
namespace {

lite::Padding PaddingOf(const Window& window) {
  return window.padding == Padding::kSame ? lite::Padding::SAME : lite::Padding::VALID;
}

}  // namespace

absl::StatusOr<LayerOperator> LayerOperator::For(const Node& layer) {
  if (layer.Is("MatMul")) return LayerOperator{Layer::Kind::kDense};
  ASSIGN_OR_RETURN(const Window window, ParseWindow(layer));
  if (layer.Is("Conv2D")) return LayerOperator{Layer::Kind::kConv, window};
  return LayerOperator{Layer::Kind::kDepthwise, window, static_cast<int>(layer.input(1).shape().dim(3))};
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
