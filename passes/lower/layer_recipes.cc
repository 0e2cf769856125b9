#include "passes/lower/layer_recipes.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "rewriter/ops/window.h"

namespace quantize {
namespace {

constexpr int64_t kExactInFloat = int64_t{1} << 24;
// A sample that is all zero must not divide by zero.
constexpr float kSmallestPeak = 1e-20f;

Ints Nhwc(const std::array<int64_t, 2>& spatial) { return {1, spatial[0], spatial[1], 1}; }

std::string PaddingName(const Window& window) { return window.padding == Padding::kSame ? "SAME" : "VALID"; }

// QuantizedConv2D takes only equal strides and no dilation, and misplaces its windows when too many pixels are left
// over after the last one.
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

Codes ApplyExplicitPadding(CodeWriter& writer, const Window& window, const Codes& input) {
  if (window.padding != Padding::kExplicit) return input;
  const auto& [rows, columns] = window.explicit_padding;
  const Tensor paddings = Tensor::Of<int64_t>({4, 2}, {0, 0, rows[0], rows[1], columns[0], columns[1], 0, 0});
  return writer.Pad(input, writer.patch().Const("paddings", paddings.CastTo(DType::kInt32)), DType::kInt32,
                    input.grid.zero_point);
}

std::vector<Value> QuantizedOperands(CodeWriter& writer, const Codes& input, const IntegerWeights& weights) {
  const std::vector<Value> input_range = writer.CodeRange(input.grid.zero_point);
  const std::vector<Value> weight_range = writer.CodeRange(weights.zero_point);
  return {input.value,     writer.Weights(weights.Stored(DType::kQuint8)),
          input_range[0],  input_range[1],
          weight_range[0], weight_range[1]};
}

Value EmitConv(CodeWriter& writer, const Layer& layer, Window window, IntegerWeights& weights, Codes input) {
  Patch& patch = writer.patch();
  input = ApplyExplicitPadding(writer, window, input);
  if (!QuantizedConvFits(window, layer)) {
    const Value patches = patch.Float("ExtractImagePatches", {writer.Centered(input)},
                                      {{"ksizes", Nhwc({weights.dims[0], weights.dims[1]})},
                                       {"strides", Nhwc(window.strides)},
                                       {"rates", Nhwc(window.dilations)},
                                       {"padding", PaddingName(window)}});
    input = writer.Pack(patches, input.grid);
    weights.dims = {1, 1, layer.depth(), layer.output_channels()};
    window = Window();
  }
  return patch.Add("QuantizedConv2D", QuantizedOperands(writer, input, weights),
                   {{"Tinput", DType::kQuint8},
                    {"Tfilter", DType::kQuint8},
                    {"out_type", DType::kQint32},
                    {"strides", Nhwc(window.strides)},
                    {"padding", PaddingName(window)}});
}

// The stored codes, or rows gathered from them, as float steps.
Value WeightSteps(CodeWriter& writer, Value stored, const IntegerWeights& weights) {
  if (weights.zero_point == 128) return writer.Cast(stored, DType::kInt8, DType::kFloat);
  return writer.patch().Float("Sub",
                              {writer.Cast(stored, DType::kUint8, DType::kFloat),
                               writer.patch().Scalar("weights_zero_point", static_cast<float>(weights.zero_point))});
}

DType PlainStorage(const IntegerWeights& weights) { return weights.zero_point == 128 ? DType::kInt8 : DType::kUint8; }

// No stock op multiplies depthwise in integers, but the float op is exact on whole numbers.
Value EmitDepthwise(CodeWriter& writer, const Window& window, const IntegerWeights& weights, const Codes& input) {
  Patch& patch = writer.patch();
  const Value centered = writer.Centered(ApplyExplicitPadding(writer, window, input));
  const Value filter = WeightSteps(writer, writer.Weights(weights.Stored(PlainStorage(weights))), weights);
  return patch.Float(
      "DepthwiseConv2dNative", {centered, filter},
      {{"strides", Nhwc(window.strides)}, {"dilations", Nhwc(window.dilations)}, {"padding", PaddingName(window)}});
}

Value AddBias(CodeWriter& writer, Value sum, const IntegerBias& bias, DType dtype) {
  if (std::all_of(bias.steps.begin(), bias.steps.end(), [](int32_t step) { return step == 0; })) return sum;
  return writer.patch().Typed(dtype, "BiasAdd",
                              {sum, writer.patch().Const("bias", Tensor::Vector(bias.steps).CastTo(dtype))});
}

Unscaled WithChannelScales(Value value, const IntegerWeights& weights, double input_scale) {
  Unscaled result{value, weights.scales, {static_cast<int64_t>(weights.scales.size())}};
  for (double& scale : result.scale) scale *= input_scale;
  return result;
}

Unscaled AccumulateDepthwise(CodeWriter& writer, const Window& window, IntegerWeights& weights,
                             const std::vector<float>& real_bias, const Codes& input) {
  const IntegerBias bias = FitAccumulator(weights, real_bias, input.grid.scale, kExactInFloat);
  const Value sum = AddBias(writer, EmitDepthwise(writer, window, weights, input), bias, DType::kFloat);
  return WithChannelScales(sum, weights, input.grid.scale);
}

absl::StatusOr<Unscaled> Accumulate(CodeWriter& writer, const Layer& layer, IntegerWeights& weights,
                                    const std::vector<float>& real_bias, const Codes& input) {
  Window window;
  if (layer.kind != Layer::Kind::kDense) {
    ASSIGN_OR_RETURN(window, Window::Parse(*layer.node));
  }
  if (layer.kind == Layer::Kind::kDepthwise) return AccumulateDepthwise(writer, window, weights, real_bias, input);

  const IntegerBias bias = FitAccumulator(weights, real_bias, input.grid.scale, std::numeric_limits<int32_t>::max());
  const Value products =
      layer.kind == Layer::Kind::kConv
          ? EmitConv(writer, layer, window, weights, input)
          : writer.patch().Add("QuantizedMatMul", QuantizedOperands(writer, input, weights),
                               {{"T1", DType::kQuint8}, {"T2", DType::kQuint8}, {"Toutput", DType::kQint32}});
  const DType sum_type = bias.reach <= kExactInFloat ? DType::kFloat : DType::kInt32;
  Value sum = AddBias(writer, writer.Cast(products, DType::kQint32, sum_type), bias, sum_type);
  if (sum_type != DType::kFloat) sum = writer.Cast(sum, sum_type, DType::kFloat);
  return WithChannelScales(sum, weights, input.grid.scale);
}

}  // namespace

absl::StatusOr<Unscaled> EmitLayer(CodeWriter& writer, const Layer& layer, IntegerWeights weights, const Codes& input) {
  const std::vector<float> bias = layer.Bias();
  if (!std::all_of(bias.begin(), bias.end(), [](float value) { return std::isfinite(value); })) {
    return InvalidArgument("the bias of %s holds NaN or infinity; use a checkpoint from before training diverged",
                           layer.node->label());
  }
  return Accumulate(writer, layer, weights, bias, input);
}

Unscaled EmitAffine(CodeWriter& writer, const ChannelAffine& affine, const Codes& input) {
  IntegerWeights weights{{1, 1, static_cast<int64_t>(affine.scale.size()), 1}};
  for (const float scale : affine.scale) {
    weights.steps.push_back(scale == 0 ? 0 : 127);
    weights.scales.push_back(scale == 0 ? 1e-20 : scale / 127.0);
  }
  return AccumulateDepthwise(writer, Window(), weights, affine.offset, input);
}

bool TakesChannelPeaks(const Layer& layer) {
  return layer.kind == Layer::Kind::kDepthwise && layer.weights.dims.back() == 1;
}

RunTimeCodes QuantizeAtRunTime(CodeWriter& writer, const Layer& layer, Value input, bool is_nonnegative) {
  Patch& patch = writer.patch();
  const float steps = is_nonnegative ? 255 : 127;
  const Ints axes = layer.kind == Layer::Kind::kDense ? Ints{1} : TakesChannelPeaks(layer) ? Ints{1, 2} : Ints{1, 2, 3};
  const Value magnitudes = is_nonnegative ? input : patch.Float("Abs", {input});
  const Value largest =
      patch.Float("Max", {magnitudes, patch.Indices("axes", axes)}, {{"keep_dims", true}, {"Tidx", DType::kInt32}});
  const Value peak = patch.Float("Maximum", {largest, patch.Scalar("smallest_peak", kSmallestPeak)});
  const Value scaled = patch.Float("Mul", {input, patch.Float("RealDiv", {patch.Scalar("steps", steps), peak})});
  return {writer.Round(scaled, {.scale = 1 / steps, .zero_point = is_nonnegative ? 0 : 128}, Range::Unbounded()), peak};
}

absl::StatusOr<Value> EmitRunTimeLayer(CodeWriter& writer, const Layer& layer, IntegerWeights weights,
                                       const RunTimeCodes& input) {
  Patch& patch = writer.patch();
  const std::vector<float> no_bias(layer.output_channels());
  ASSIGN_OR_RETURN(const Unscaled sum, Accumulate(writer, layer, weights, no_bias, input.codes));
  const Value result = patch.Float("Mul", {sum.value, writer.Scale({input.peak, sum.scale, sum.scale_dims})});
  return layer.bias_add != nullptr ? patch.Float("BiasAdd", {result, layer.bias_add->input(1)}) : result;
}

Unscaled EmitEmbedding(CodeWriter& writer, const Node& gather, const IntegerWeights& table) {
  std::vector<Value> inputs = gather.inputs();
  inputs[0] = writer.Weights(table.Stored(PlainStorage(table)));
  const Value rows = writer.patch().CloneWithInputs(gather, std::move(inputs), {{"Tparams", PlainStorage(table)}});
  return WithChannelScales(WeightSteps(writer, rows, table), table, 1);
}

}  // namespace quantize
