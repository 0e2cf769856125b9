#include "passes/lower/layer_recipes.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "passes/lower/products.h"

namespace quantize {
namespace {

constexpr int64_t kExactInFloat = int64_t{1} << 24;
// A sample that is all zero must not divide by zero.
constexpr float kSmallestPeak = 1e-20f;

Codes ApplyExplicitPadding(CodeWriter& writer, const Window& window, const Codes& input) {
  if (window.padding != Padding::kExplicit) return input;
  return writer.Pad(input, ExplicitPaddings(writer.patch(), window), DType::kInt32, input.grid.zero_point);
}

std::vector<Value> QuantizedOperands(CodeWriter& writer, const Codes& input, const IntegerWeights& weights) {
  const std::vector<Value> input_range = writer.CodeRange(input.grid.zero_point);
  const std::vector<Value> weight_range = writer.CodeRange(weights.zero_point);
  return {input.value,     writer.Weights(weights.Stored(DType::kQuint8)),
          input_range[0],  input_range[1],
          weight_range[0], weight_range[1]};
}

Value EmitProduct(CodeWriter& writer, const Layer& layer, Window window, IntegerWeights& weights, Codes input) {
  input = ApplyExplicitPadding(writer, window, input);
  if (!QuantizedConvFits(window, layer))
    input = writer.Pack(ExtractWindows(writer.patch(), writer.Centered(input), window, weights.dims), input.grid);
  return QuantizedProduct(writer.patch(), layer, window, QuantizedOperands(writer, input, weights));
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
  Attrs attrs = SlidingAttrs(window);
  attrs["dilations"] = Ints{1, window.dilations[0], window.dilations[1], 1};
  return patch.Float("DepthwiseConv2dNative", {centered, filter}, std::move(attrs));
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

Unscaled Accumulate(CodeWriter& writer, const Layer& layer, IntegerWeights& weights,
                    const std::vector<float>& real_bias, const Codes& input) {
  const Window window = WindowOf(layer);
  if (layer.kind == Layer::Kind::kDepthwise) return AccumulateDepthwise(writer, window, weights, real_bias, input);

  const IntegerBias bias = FitAccumulator(weights, real_bias, input.grid.scale, std::numeric_limits<int32_t>::max());
  const Value products = EmitProduct(writer, layer, window, weights, input);
  const DType sum_type = bias.reach <= kExactInFloat ? DType::kFloat : DType::kInt32;
  Value sum = AddBias(writer, writer.Cast(products, DType::kQint32, sum_type), bias, sum_type);
  if (sum_type != DType::kFloat) sum = writer.Cast(sum, sum_type, DType::kFloat);
  return WithChannelScales(sum, weights, input.grid.scale);
}

}  // namespace

absl::StatusOr<Unscaled> EmitLayer(CodeWriter& writer, const Layer& layer, IntegerWeights weights, const Codes& input) {
  ASSIGN_OR_RETURN(const std::vector<float> bias, FiniteBias(layer));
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

Value EmitRunTimeLayer(CodeWriter& writer, const Layer& layer, IntegerWeights weights, const RunTimeCodes& input) {
  Patch& patch = writer.patch();
  const std::vector<float> no_bias(layer.output_channels());
  const Unscaled sum = Accumulate(writer, layer, weights, no_bias, input.codes);
  const Value result = patch.Float("Mul", {sum.value, writer.Scale({input.peak, sum.scale, sum.scale_dims})});
  return layer.bias_add != nullptr ? patch.Float("BiasAdd", {result, layer.bias_add->input(1)}) : result;
}

Unscaled EmitEmbedding(CodeWriter& writer, const Node& gather, const IntegerWeights& table) {
  const Value rows = GatherFrom(writer.patch(), gather, writer.Weights(table.Stored(PlainStorage(table))));
  return WithChannelScales(WeightSteps(writer, rows, table), table, 1);
}

}  // namespace quantize
