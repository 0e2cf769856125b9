// Recognizes a layer from its result back to its input. Each function reads one part of the recipe, and gives null
// unless the kernels reproduce that part's every bit.

#include <algorithm>
#include <cmath>
#include <limits>

#include "rewriter/runtime/fused/layer_step.h"

namespace quantize::fused {
namespace {

using LayerPtr = std::unique_ptr<LayerStep>;
using Form = LayerStep::Form;

constexpr int64_t kExactInFloat = int64_t{1} << 24;

bool IsWhole(float value, int64_t limit) { return value == std::floor(value) && std::abs(double{value}) <= limit; }

Tensor Transposed(const Tensor& matrix) {
  const int64_t rows = matrix.dim(0), columns = matrix.dim(1), bytes = SizeOf(matrix.dtype());
  Tensor result = Tensor::Uninitialized(matrix.dtype(), {columns, rows});
  for (int64_t i = 0; i < matrix.size(); ++i) {
    std::copy_n(matrix.data<char>() + i * bytes, bytes,
                result.mutable_data<char>() + (i % columns * rows + i / columns) * bytes);
  }
  return result;
}

// The geometry of any of the layer ops, with these weights.
LayerPtr NewLayer(const Node& node, const Tensor* weights) {
  if (weights == nullptr) return nullptr;
  auto layer = std::make_unique<LayerStep>();
  layer->inputs = {node.input(0)};
  layer->weights = *weights;
  if (node.IsAnyOf({"MatMul", "QuantizedMatMul"})) {
    if (weights->rank() != 2 || node.attr<bool>("transpose_a")) return nullptr;
    layer->form = Form::kDense;
    if (node.attr<bool>("transpose_b")) layer->weights = Transposed(*weights);
  } else {
    const std::optional<Sliding> sliding = Sliding::Of(node);
    if (!sliding || weights->rank() != 4) return nullptr;
    layer->form = node.Is("DepthwiseConv2dNative") ? Form::kDepthwise : Form::kConvolution;
    layer->sliding = *sliding;
    layer->sliding.window.size = {weights->dim(0), weights->dim(1)};
  }
  const int64_t depth = layer->spec.input_channels = layer->weights.dim(-2);
  layer->spec.output_channels = layer->weights.dim(-1) * (layer->form == Form::kDepthwise ? depth : 1);
  // A grouped convolution has more channels than its filter.
  return Compatible(node.input(0).shape().dim(-1), depth) ? std::move(layer) : nullptr;
}

void FoldPadding(const GraphReader& reader, LayerStep& layer) {
  const std::optional<Padded> padded = MatchPadded(reader, layer.inputs[0]);
  if (!padded || layer.form == Form::kDense || padded->value != static_cast<float>(layer.spec.input_zero_point)) return;
  layer.inputs[0] = padded->image;
  for (int i = 0; i < 4; ++i) layer.sliding.margins[i / 2][i % 2] += padded->margins[i / 2][i % 2];
}

// A 1x1 convolution of extracted patches is a convolution of the image they come from.
void FoldPatches(const GraphReader& reader, LayerStep& layer) {
  const Window& own = layer.sliding.window;
  const int zero_point = layer.spec.input_zero_point;
  const std::array<int64_t, 2> ones = {1, 1};
  if (own.size != ones || own.strides != ones || reader.PackingZeroPoint(layer.inputs[0]) != zero_point) return;
  const Node* patches = reader.Op(layer.inputs[0].node->input(0), {"ExtractImagePatches"});
  if (patches == nullptr) return;
  const std::optional<ScaledCodes> image = reader.Centered(patches->input(0));
  const std::optional<Sliding> sliding = Sliding::Of(*patches);
  if (!image || !sliding || image->scale.zero_point != zero_point) return;
  const int64_t taps = sliding->window.size[0] * sliding->window.size[1];
  if (layer.spec.input_channels % taps != 0) return;
  layer.spec.input_channels /= taps;
  layer.sliding = *sliding;
  layer.inputs[0] = image->codes;
}

LayerPtr MatchQuantizedProducts(const GraphReader& reader, Value value) {
  const Node* node = reader.Op(value, {"QuantizedConv2D", "QuantizedMatMul"});
  if (node == nullptr || node->input(0).dtype() != DType::kQuint8) return nullptr;
  LayerPtr layer = NewLayer(*node, reader.Constant(node->input(1), DType::kQuint8));
  const std::optional<int> input_zero = reader.ZeroPoint(*node, 2), weight_zero = reader.ZeroPoint(*node, 4);
  if (layer == nullptr || !input_zero || !weight_zero) return nullptr;
  const Window& window = layer->sliding.window;
  if (window.strides[0] != window.strides[1] || window.dilations != std::array<int64_t, 2>{1, 1}) return nullptr;
  layer->sliding.shifts = true;
  layer->spec.input_zero_point = *input_zero;
  layer->spec.weight_zero_point = *weight_zero;
  if (layer->form == Form::kConvolution) FoldPatches(reader, *layer);
  FoldPadding(reader, *layer);
  return layer;
}

// Whether no partial sum of any channel, for any input, passes 2^24.
bool SumsAreExactInFloat(const LayerStep& layer) {
  const int64_t channels = layer.channels(), taps = layer.weights.size() / channels;
  const int zero_point = layer.spec.weight_zero_point;
  if (255 * taps * std::max(zero_point, 255 - zero_point) <= kExactInFloat) return true;
  std::vector<int64_t> totals(channels);
  const uint8_t* weights = layer.weights.data<uint8_t>();
  for (int64_t tap = 0; tap < taps; ++tap, weights += channels) {
    for (int64_t c = 0; c < channels; ++c) totals[c] += std::abs(weights[c] - zero_point);
  }
  return 255 * *std::max_element(totals.begin(), totals.end()) <= kExactInFloat;
}

// BatchToSpaceND(layer(SpaceToBatchND(x))) is a dilated layer.
bool FoldBlocks(const GraphReader& reader, const Node& to_space, LayerStep& layer) {
  Sliding& sliding = layer.sliding;
  const std::array<int64_t, 2> ones = {1, 1};
  const Node* to_batch = reader.Op(layer.inputs[0], {"SpaceToBatchND"});
  if (to_batch == nullptr || layer.form != Form::kDepthwise || sliding.window.padding != Padding::kValid ||
      sliding.window.strides != ones || sliding.window.dilations != ones) {
    return false;
  }
  const Ints block = reader.Indices(to_batch->input(1)).value_or(Ints());
  if (block.size() != 2 || reader.Indices(to_space.input(1)) != block || !IsModest(block[0], 1) ||
      !IsModest(block[1], 1) || !IsParameter(to_batch->input(2).dtype()) || !IsParameter(to_space.input(2).dtype())) {
    return false;
  }
  sliding.window.dilations = {block[0], block[1]};
  layer.block_margins = layer.AddInput(to_batch->input(2));
  layer.block_crops = layer.AddInput(to_space.input(2));
  sliding.in_blocks = true;
  layer.inputs[0] = to_batch->input(0);
  return true;
}

// A StridedSlice that keeps every so many rows and columns, from some first one to the end.
bool FoldSubsampling(const GraphReader& reader, const Node& slice, LayerStep& layer) {
  const Ints begin = reader.Indices(slice.input(1)).value_or(Ints()),
             steps = reader.Indices(slice.input(3)).value_or(Ints());
  for (const char* mask : {"begin_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"}) {
    if (slice.attr<int64_t>(mask) != 0) return false;
  }
  if (layer.form != Form::kDepthwise || slice.attr<int64_t>("end_mask") != 0b1111 || begin.size() != 4 ||
      steps.size() != 4 || begin[0] != 0 || begin[3] != 0 || steps[0] != 1 || steps[3] != 1) {
    return false;
  }
  for (const int axis : {0, 1}) {
    if (!IsModest(begin[1 + axis], 0) || !IsModest(steps[1 + axis], 1)) return false;
    layer.sliding.crops[axis][0] += begin[1 + axis];
    layer.sliding.subsampling[axis] = steps[1 + axis];
  }
  return true;
}

// A float layer op with constant weights, without its bias.
LayerPtr MatchFloatProducts(const GraphReader& reader, Value value) {
  const Node* slice = reader.Op(value, {"StridedSlice"});
  if (slice != nullptr) value = slice->input(0);
  const Node* to_space = reader.Op(value, {"BatchToSpaceND"});
  if (to_space != nullptr) value = to_space->input(0);
  const Node* node = reader.Op(value, {"Conv2D", "DepthwiseConv2dNative", "MatMul"});
  if (node == nullptr || node->input(0).dtype() != DType::kFloat) return nullptr;
  LayerPtr layer = NewLayer(*node, reader.Constant(node->input(1), DType::kFloat));
  const bool fits = layer != nullptr && (to_space == nullptr || FoldBlocks(reader, *to_space, *layer)) &&
                    (slice == nullptr || FoldSubsampling(reader, *slice, *layer));
  return fits ? std::move(layer) : nullptr;
}

// A float depthwise op on centred codes and whole weights that span at most 256 values.
LayerPtr MatchWholeProducts(const GraphReader& reader, Value value) {
  LayerPtr layer = MatchFloatProducts(reader, value);
  if (layer == nullptr || layer->form != Form::kDepthwise) return nullptr;
  const std::optional<ScaledCodes> input = reader.Centered(layer->inputs[0]);
  const std::span<const float> steps = layer->weights.floats();
  if (!input || !std::all_of(steps.begin(), steps.end(), [](float step) { return IsWhole(step, 255); })) return nullptr;
  const float zero_point = -std::min(0.0f, *std::min_element(steps.begin(), steps.end()));
  if (*std::max_element(steps.begin(), steps.end()) + zero_point > 255) return nullptr;
  Tensor codes = Tensor::Uninitialized(DType::kQuint8, layer->weights.dims());
  std::transform(steps.begin(), steps.end(), codes.mutable_data<uint8_t>(),
                 [&](float step) { return static_cast<uint8_t>(step + zero_point); });
  layer->weights = codes;
  layer->inputs[0] = input->codes;
  layer->spec.input_zero_point = input->scale.zero_point;
  layer->spec.weight_zero_point = static_cast<int>(zero_point);
  FoldPadding(reader, *layer);
  return SumsAreExactInFloat(*layer) ? std::move(layer) : nullptr;
}

// The operand and bias of a BiasAdd along the last axis, or of a float Add.
std::optional<WithConstant> MatchBias(const GraphReader& reader, Value value) {
  const Node* node = reader.Op(value, {"BiasAdd"});
  if (node == nullptr) return reader.SplitConstant(reader.Op(value, {"Add", "AddV2"}));
  const Tensor* bias = reader.Constant(node->input(1), value.dtype());
  if (bias == nullptr || node->attr<std::string>("data_format", "NHWC") != "NHWC") return std::nullopt;
  return WithConstant{node->input(0), bias};
}

// One value for each output channel; empty if the constant broadcasts in another way.
template <class T>
std::vector<T> ChannelValues(const LayerStep& layer, const Tensor& constant) {
  if (!IsPerChannel(constant, layer.rank(), layer.channels())) return {};
  const std::span<const T> values = constant.values<T>();
  return values.size() == 1 ? std::vector<T>(layer.channels(), values[0])
                            : std::vector<T>(values.begin(), values.end());
}

LayerPtr WithIntegerBias(LayerPtr layer, const Tensor& bias) {
  if (layer == nullptr) return nullptr;
  layer->bias = ChannelValues<int32_t>(*layer, bias.CastTo(DType::kInt32));
  return layer->bias.empty() ? nullptr : std::move(layer);
}

// The sum of products, cast to `dtype`.
LayerPtr MatchProducts(const GraphReader& reader, Value value, DType dtype) {
  if (const Value products = reader.Converted(value, "Cast", DType::kQint32, dtype)) {
    return MatchQuantizedProducts(reader, products);
  }
  return MatchWholeProducts(reader,
                            dtype == DType::kFloat ? value : reader.Converted(value, "Cast", DType::kFloat, dtype));
}

// float(products + bias).
LayerPtr MatchAccumulators(const GraphReader& reader, Value value) {
  if (const Value sum = reader.Converted(value, "Cast", DType::kInt32, DType::kFloat)) {
    const std::optional<WithConstant> bias = MatchBias(reader, sum);
    if (!bias) return MatchProducts(reader, sum, DType::kInt32);
    return WithIntegerBias(MatchProducts(reader, bias->operand, DType::kInt32), *bias->constant);
  }
  const std::optional<WithConstant> bias = MatchBias(reader, value);
  LayerPtr layer = MatchProducts(reader, bias ? bias->operand : value, DType::kFloat);
  if (layer == nullptr || !bias) return layer;
  const std::span<const float> steps = bias->constant->floats();
  const bool exact = SumsAreExactInFloat(*layer) &&
                     std::all_of(steps.begin(), steps.end(), [](float step) { return IsWhole(step, kExactInFloat); });
  return exact ? WithIntegerBias(std::move(layer), *bias->constant) : nullptr;
}

// Accumulators times a constant, or times the product of a peak and a constant.
LayerPtr MatchScaled(const GraphReader& reader, Value value) {
  const Node* mul = reader.Op(value, {"Mul"});
  for (int side = 0; mul != nullptr && side < 2; ++side) {
    LayerPtr layer = MatchAccumulators(reader, mul->input(side));
    if (layer == nullptr) continue;
    const Tensor* scale = reader.Constant(mul->input(1 - side), DType::kFloat);
    if (scale == nullptr) {
      const std::optional<WithConstant> product = reader.SplitConstant(reader.Op(mul->input(1 - side), {"Mul"}));
      if (!product) continue;
      layer->peak = layer->AddInput(product->operand);
      scale = product->constant;
    }
    layer->scale = ChannelValues<float>(*layer, *scale);
    if (layer->scale.empty() && !layer->peak && layer->rank() == 4 && scale->rank() == 4 && scale->dim(0) == 1 &&
        scale->dim(3) == 1) {
      layer->scale_map = *scale;
      layer->scale.assign(layer->channels(), 1);
    }
    if (!layer->scale.empty()) return layer;
  }
  return nullptr;
}

// An integer or float layer, with an optional float bias.
LayerPtr MatchBiased(const GraphReader& reader, Value value) {
  const std::optional<WithConstant> bias = MatchBias(reader, value);
  const Value unbiased = bias ? bias->operand : value;
  if (bias && !reader.IsPrivate(unbiased)) return nullptr;
  LayerPtr layer = MatchScaled(reader, unbiased);
  if (layer == nullptr) {
    layer = MatchFloatProducts(reader, unbiased);
    if (layer != nullptr) FoldPadding(reader, *layer);
  }
  if (layer == nullptr || !bias) return layer;
  layer->offset = ChannelValues<float>(*layer, *bias->constant);
  return layer->offset.empty() ? nullptr : std::move(layer);
}

// An Add that is not known to broadcast.
const Node* MatchResidualAdd(const GraphReader& reader, Value value) {
  const Node* add = reader.Op(value, {"Add", "AddV2"});
  return add != nullptr && add->input(0).shape() == add->input(1).shape() ? add : nullptr;
}

LayerPtr MatchUnclamped(const GraphReader& reader, Value value) {
  const Node* add = MatchResidualAdd(reader, value);
  for (int side = 0; add != nullptr && side < 2; ++side) {
    LayerPtr layer = reader.IsPrivate(add->input(side)) ? MatchBiased(reader, add->input(side)) : nullptr;
    if (layer == nullptr) continue;
    layer->residual = layer->AddInput(add->input(1 - side));
    return layer;
  }
  return MatchBiased(reader, value);
}

}  // namespace

LayerPtr MatchLayerCodes(const GraphReader& reader, const Rounding& rounding) {
  LayerPtr layer = MatchScaled(reader, rounding.value);
  const Node* add = MatchResidualAdd(reader, rounding.value);
  for (int side = 0; add != nullptr && layer == nullptr && side < 2; ++side) {
    const std::optional<ScaledCodes> skip = reader.Dequantized(add->input(1 - side));
    layer = skip ? MatchScaled(reader, add->input(side)) : nullptr;
    if (layer == nullptr) continue;
    layer->residual = layer->AddInput(skip->codes);
    layer->spec.residual_scale = skip->scale;
  }
  if (layer != nullptr) layer->spec.codes = rounding.range;
  return layer;
}

LayerPtr MatchLayerFloats(const GraphReader& reader, Value value) {
  const Node* relu = reader.Op(value, {"Relu", "Relu6"});
  if (relu == nullptr) return MatchUnclamped(reader, value);
  LayerPtr layer = reader.IsPrivate(relu->input(0)) ? MatchUnclamped(reader, relu->input(0)) : nullptr;
  if (layer == nullptr) return nullptr;
  layer->spec.clamp.low = 0;
  if (relu->Is("Relu6")) layer->spec.clamp.high = 6;
  return layer;
}

}  // namespace quantize::fused
