#include "passes/lower/products.h"

namespace quantize {
namespace {

Ints Nhwc(const std::array<int64_t, 2>& spatial) { return {1, spatial[0], spatial[1], 1}; }

}  // namespace

Window WindowOf(const Layer& layer) {
  return layer.kind == Layer::Kind::kDense ? Window() : *Window::Parse(*layer.node);
}

Attrs SlidingAttrs(const Window& window) {
  return {{"strides", Nhwc(window.strides)},
          {"padding", std::string(window.padding == Padding::kSame ? "SAME" : "VALID")}};
}

Value ExplicitPaddings(Patch& patch, const Window& window) {
  const auto& [rows, columns] = window.explicit_padding;
  const Tensor paddings = Tensor::Of<int64_t>({4, 2}, {0, 0, rows[0], rows[1], columns[0], columns[1], 0, 0});
  return patch.Const("paddings", paddings.CastTo(DType::kInt32));
}

bool QuantizedConvFits(const Window& window, const Layer& layer) {
  if (window.strides[0] != window.strides[1] || window.dilations != std::array<int64_t, 2>{1, 1}) return false;
  if (window.strides[0] <= 2) return true;
  for (const int axis : {0, 1}) {
    const int64_t size = layer.input().shape().dim(1 + axis);
    if (size == kUnknownDim) return false;
    const int64_t taps = layer.weights.dims[axis];
    const AxisPlacement placed = window.Place(axis, size, taps);
    const int64_t covered = (placed.output_size - 1) * window.strides[axis] + taps;
    if (size + placed.pad_before + placed.pad_after - covered >= (window.padding == Padding::kSame ? 2 : 3))
      return false;
  }
  return true;
}

Value ExtractWindows(Patch& patch, Value input, Window& window, Dims& weight_dims) {
  Attrs attrs = SlidingAttrs(window);
  attrs["ksizes"] = Nhwc({weight_dims[0], weight_dims[1]});
  attrs["rates"] = Nhwc(window.dilations);
  window = Window();
  weight_dims = {1, 1, weight_dims[0] * weight_dims[1] * weight_dims[2], weight_dims[3]};
  return patch.Float("ExtractImagePatches", {input}, std::move(attrs));
}

Value QuantizedProduct(Patch& patch, const Layer& layer, const Window& window, std::vector<Value> operands) {
  if (layer.kind == Layer::Kind::kDense) {
    return patch.Add("QuantizedMatMul", std::move(operands),
                     {{"T1", DType::kQuint8}, {"T2", DType::kQuint8}, {"Toutput", DType::kQint32}});
  }
  Attrs attrs = SlidingAttrs(window);
  attrs.insert({{"Tinput", DType::kQuint8}, {"Tfilter", DType::kQuint8}, {"out_type", DType::kQint32}});
  return patch.Add("QuantizedConv2D", std::move(operands), std::move(attrs));
}

Value GatherFrom(Patch& patch, const Node& gather, Value table) {
  std::vector<Value> inputs = gather.inputs();
  inputs[0] = table;
  return patch.CloneWithInputs(gather, std::move(inputs), {{"Tparams", table.constant()->dtype()}});
}

}  // namespace quantize
