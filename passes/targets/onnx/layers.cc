// Convolutions, matrix products and pooling. An integer layer is the float op between DequantizeLinear nodes on its
// data, weights and bias, which is the pattern that runtimes replace with an integer kernel.

#include "passes/targets/onnx/layers.h"

#include <algorithm>
#include <cmath>

#include "passes/lower/integer_weights.h"
#include "rewriter/ops/window.h"

namespace quantize::onnx {
namespace {

bool HasChannelsFirst(const Node& node) { return node.attr<std::string>("data_format").starts_with("NC"); }

// The order in which ONNX wants the node's input and gives its result.
Ints ImageOrder(const Node& node) {
  const int rank = node.input(0).shape().rank();
  return HasChannelsFirst(node) ? PlainOrder(rank) : ChannelsFirst(rank);
}

// From an attribute that lists every axis, or the input that MaxPoolV2 has in its place.
Ints SpatialAttr(const Node& node, absl::string_view name) {
  const Tensor* input =
      node.Is("MaxPoolV2") && name != "dilations" ? node.input(name == "ksize" ? 1 : 2).constant() : nullptr;
  const Ints order = ImageOrder(node), all = input != nullptr ? input->ToInts() : node.attr<Ints>(name);
  Ints entries;
  for (size_t i = 2; i < order.size(); ++i) entries.push_back(all.size() == order.size() ? all[order[i]] : 1);
  return entries;
}

struct Sliding {
  Attrs ToAttrs() const {
    Attrs attrs = {{"kernel_shape", size}, {"strides", strides}};
    if (NumElements(dilations) != 1) attrs["dilations"] = dilations;
    if (pads.empty()) {
      attrs["auto_pad"] = std::string("SAME_UPPER");
    } else {
      attrs["pads"] = pads;
    }
    return attrs;
  }

  Value input;
  Ints size;
  Ints strides;
  Ints dilations;
  // Before each axis, then after each. Empty where they depend on a size that is not known yet.
  Ints pads;
};

absl::StatusOr<Sliding> SlidingOf(const Node& node, const Ints& size) {
  Sliding sliding{node.input(0), size, SpatialAttr(node, "strides"), SpatialAttr(node, "dilations")};
  const Ints order = ImageOrder(node), given = node.attr<Ints>("explicit_paddings");
  const auto padding = node.attr<std::string>("padding");
  Ints pads(2 * size.size());
  bool is_open = false, has_gaps = false;
  for (size_t i = 0; i < size.size(); ++i) {
    const int64_t axis = order[2 + i], extent = node.input(0).shape().dim(static_cast<int>(axis));
    AxisPlacement placed{};
    if (padding == "EXPLICIT") {
      placed = {0, given[2 * axis], given[2 * axis + 1]};
    } else if (padding == "SAME") {
      const Window window{
          .padding = Padding::kSame, .strides = {sliding.strides[i]}, .dilations = {sliding.dilations[i]}};
      placed = window.Place(0, std::max<int64_t>(extent, 1), size[i]);
      is_open |= extent == kUnknownDim && sliding.strides[i] > 1 && size[i] > 1;
      has_gaps |= sliding.dilations[i] > 1 || sliding.strides[i] > size[i];
    }
    pads[i] = placed.pad_before;
    pads[size.size() + i] = placed.pad_after;
  }
  // ONNX Runtime refuses auto_pad with a dilation, and lets it go negative between windows that do not touch.
  if (is_open && has_gaps) return Unsupported("its padding depends on the size of its input; give --input-shape");
  if (!is_open) sliding.pads = std::move(pads);
  return sliding;
}

// The same window on what a Pad node reads, if that pads the spatial axes alone.
std::optional<Sliding> BeforePad(const Node& node, Sliding sliding) {
  const Node& pad = *sliding.input.node;
  if (!pad.IsAnyOf({"Pad", "PadV2"}) || pad.input(1).constant() == nullptr || sliding.pads.empty()) return std::nullopt;
  const Ints order = ImageOrder(node), amounts = pad.input(1).constant()->ToInts();
  for (size_t i = 0; i < order.size(); ++i) {
    const int64_t before = amounts[2 * order[i]], after = amounts[2 * order[i] + 1];
    if (i >= 2) {
      sliding.pads[i - 2] += before;
      sliding.pads[i - 2 + sliding.size.size()] += after;
    } else if (before != 0 || after != 0) {
      return std::nullopt;
    }
  }
  sliding.input = pad.input(0);
  return sliding;
}

// Axes in ONNX's order for a filter: outputs, inputs, then the window.
Ints FilterOrder(int rank) {
  Ints order = PlainOrder(rank - 2);
  order.insert(order.begin(), {rank - 1, rank - 2});
  return order;
}

// DequantizeLinear with a scale for each index of `axis`, or with one if they are all the same.
Name DequantizeChannels(Translation& out, const Name& codes, const std::vector<double>& scales, double factor,
                        const Tensor& zero_point, int64_t axis) {
  std::vector<float> steps;
  for (const double scale : scales) steps.push_back(static_cast<float>(scale) * static_cast<float>(factor));
  // ONNX Runtime's option x64quantprecision, which makes int8 weights safe, fails on a zero point that layers share.
  if (std::all_of(steps.begin(), steps.end(), [&](float step) { return step == steps[0]; })) {
    return out.Add("DequantizeLinear", {codes, out.Scalar(steps[0]), out.UnsharedConst(zero_point)});
  }
  const Tensor zero_points = Tensor::Vector(Ints(steps.size(), zero_point.ToInts()[0])).CastTo(zero_point.dtype());
  return out.Add("DequantizeLinear", {codes, out.Const(Tensor::Vector(steps)), out.UnsharedConst(zero_points)},
                 {{"axis", axis}});
}

struct StoredWeights {
  Tensor codes;
  Tensor zero_point;
};

StoredWeights Store(IntegerWeights weights, bool is_signed) {
  const DType dtype = is_signed ? DType::kInt8 : DType::kUint8;
  if (is_signed) weights.zero_point -= 128;
  return {weights.Stored(DType::kUint8).Bitcast(dtype), Tensor::Scalar(weights.zero_point).CastTo(dtype)};
}

// The three inputs of Conv or Gemm. A filter comes as [height, width, inputs of a group, outputs].
Names IntegerOperands(Translation& out, const Held& x, IntegerWeights weights, const std::vector<float>& bias) {
  const IntegerBias steps = FitAccumulator(weights, bias, x.grid->scale, INT32_MAX);
  const StoredWeights stored = Store(weights, out.options().signed_weights);
  const bool is_filter = weights.dims.size() == 4;
  const Name codes = is_filter ? out.Transpose(out.Const(stored.codes), FilterOrder(4)) : out.Const(stored.codes);
  return Names{x.name, DequantizeChannels(out, codes, weights.scales, 1, stored.zero_point, is_filter ? 0 : 1),
               DequantizeChannels(out, out.Const(Tensor::Vector(steps.steps)), weights.scales, x.grid->scale,
                                  Tensor::Scalar<int32_t>(0), 0)};
}

absl::StatusOr<IntegerWeights> IntegersOf(Translation& out, const Node& node, const Weights& weights, int64_t columns) {
  ASSIGN_OR_RETURN(IntegerWeights integers, ToIntegers(weights, columns));
  if (integers.requantized) {
    out.Remark(node, "its learned weights have a zero point for each channel, so they were rounded again");
  }
  return integers;
}

// Conv or Gemm, with the bias that follows the node. `dims` are those of the weights, as IntegerOperands takes them.
absl::Status TranslateLayer(Translation& out, const Node& node, const Held& x, const Dims& dims, Attrs attrs) {
  const absl::StatusOr<Layer> layer = MatchLayer(node);
  const bool is_dense = dims.size() == 2;
  Names operands;
  if (layer.ok() && layer->weights.quantizer != nullptr && x.grid) {
    ASSIGN_OR_RETURN(IntegerWeights weights, IntegersOf(out, node, layer->weights, layer->output_channels()));
    weights.dims = dims;
    ASSIGN_OR_RETURN(const std::vector<float> bias, FiniteBias(*layer));
    operands = IntegerOperands(out, x, std::move(weights), bias);
  } else {
    Name weights = out.Plain(node.input(1));
    if (dims != node.input(1).shape().dims()) weights = out.Reshape(weights, dims);
    // ONNX Runtime would round the weights of a layer that reads DequantizeLinear, with one scale for all channels.
    operands = {out.Shielded(x).name,
                is_dense ? weights : out.Transpose(weights, FilterOrder(static_cast<int>(dims.size())))};
    if (layer.ok() && layer->bias_add != nullptr) operands.push_back(out.Plain(layer->bias_add->input(1)));
  }
  return out.Set(layer.ok() ? layer->output() : node.output(),
                 {out.Add(is_dense ? "Gemm" : "Conv", operands, std::move(attrs)), x.order});
}

absl::Status TranslateConv(Translation& out, const Node& node) {
  if (!node.input(1).shape().is_static()) return Unsupported("the size of its filter is not known");
  Dims dims = node.input(1).shape().dims();
  const Ints order = ImageOrder(node);
  int64_t groups = std::max<int64_t>(node.input(0).shape().dim(static_cast<int>(order[1])) / dims.end()[-2], 1);
  if (node.Is("DepthwiseConv2dNative")) {
    groups = dims[2];
    dims = {dims[0], dims[1], 1, dims[2] * dims[3]};
  }
  ASSIGN_OR_RETURN(Sliding sliding, SlidingOf(node, {dims.begin(), dims.end() - 2}));
  if (sliding.input.node->Is("Pad")) sliding = BeforePad(node, sliding).value_or(sliding);
  Attrs attrs = sliding.ToAttrs();
  if (groups > 1) attrs["group"] = groups;
  return TranslateLayer(out, node, out.Get(sliding.input, order), dims, std::move(attrs));
}

absl::Status TranslateMatMul(Translation& out, const Node& node) {
  if (const absl::StatusOr<Layer> layer = MatchLayer(node); layer.ok()) {
    return TranslateLayer(out, node, out.Get(node.input(0), PlainOrder(2)), layer->weights.dims, {});
  }
  const auto operand = [&](int index, const char* transposes, const char* adjoins) {
    Ints order = PlainOrder(node.input(index).shape().rank());
    if (node.attr<bool>(transposes) || node.attr<bool>(adjoins)) std::swap(order.end()[-1], order.end()[-2]);
    return out.Get(node.input(index), order).name;
  };
  return out.Set(node.output(),
                 out.Add("MatMul", {operand(0, "transpose_a", "adj_x"), operand(1, "transpose_b", "adj_y")}));
}

// ONNX Runtime wants every window to hold an element of the input.
bool PadsLessThanWindow(const Sliding& sliding) {
  for (size_t i = 0; i < sliding.pads.size(); ++i) {
    if (sliding.pads[i] >= sliding.size[i % sliding.size.size()]) return false;
  }
  return true;
}

// Padding that no element falls below cannot be the maximum of a window.
bool PadsWithFloor(Translation& out, const Node& pad) {
  const std::optional<Grid> grid = out.Get(pad.input(0)).grid;
  const Tensor* filler = pad.input(2).constant();
  if (!grid || (pad.Is("PadV2") && filler == nullptr)) return false;
  return (filler != nullptr ? filler->ToFloats()[0] : 0) <= grid->low();
}

absl::Status TranslatePool(Translation& out, const Node& node) {
  for (int i = 1; i < node.num_inputs(); ++i) RETURN_IF_ERROR(ConstantInput(node, i).status());
  ASSIGN_OR_RETURN(Sliding sliding, SlidingOf(node, SpatialAttr(node, "ksize")));
  if (!PadsLessThanWindow(sliding)) return Unsupported("a window lies wholly in its padding");
  const bool is_max = node.op().starts_with("Max");
  if (const std::optional<Sliding> unpadded = BeforePad(node, sliding);
      is_max && unpadded && PadsLessThanWindow(*unpadded) && PadsWithFloor(out, *sliding.input.node)) {
    sliding = *unpadded;
  }
  const Held x = out.Get(sliding.input, ImageOrder(node));
  const Shape& shape = sliding.input.shape();
  const bool is_global = !is_max && x.order == ChannelsFirst(4) && sliding.pads == Ints(4, 0) &&
                         sliding.size == Ints{shape.dim(1), shape.dim(2)};
  return out.Set(node.output(), {is_global ? GlobalAverage(out, node, x)
                                           : out.Add(is_max ? "MaxPool" : "AveragePool", {x.name}, sliding.ToAttrs()),
                                 x.order});
}

}  // namespace

std::optional<Held> AffineAsLayer(Translation& out, const ChannelAffine& affine) {
  for (const std::vector<float>& values : {affine.scale, affine.offset}) {
    if (!std::all_of(values.begin(), values.end(), [](float value) { return std::isfinite(value); }))
      return std::nullopt;
  }
  const auto channels = std::ssize(affine.scale);
  IntegerWeights weights{{1, 1, 1, channels}};
  for (const float scale : affine.scale) {
    weights.steps.push_back(static_cast<int16_t>(scale == 0 ? 0 : std::copysign(127.0f, scale)));
    weights.scales.push_back(std::max(std::abs(scale) / 127.0, 1e-20));
  }
  const Held x = out.Get(affine.input, ChannelsFirst(4));
  const Names operands = IntegerOperands(out, x, std::move(weights), affine.offset);
  return Held{out.Add("Conv", operands, {{"kernel_shape", Ints{1, 1}}, {"group", channels}}), x.order};
}

absl::Status TranslateEmbedding(Translation& out, const Node& gather, const Weights& table) {
  ASSIGN_OR_RETURN(const IntegerWeights weights, IntegersOf(out, gather, table, table.dims[1]));
  const StoredWeights stored = Store(weights, out.options().signed_weights);
  const Name rows = out.At(out.Const(stored.codes), 0, out.Plain(gather.input(1)));
  return out.Set(gather.output(), DequantizeChannels(out, rows, weights.scales, 1, stored.zero_point, -1));
}

std::vector<OpRule> LayerRules() {
  return {
      {"Conv2D Conv3D DepthwiseConv2dNative", Takes::kFloat, TranslateConv},
      {"MatMul BatchMatMul BatchMatMulV2 BatchMatMulV3", Takes::kNumber, TranslateMatMul},
      {"MaxPool MaxPoolV2 MaxPool3D AvgPool AvgPool3D", Takes::kFloat, TranslatePool},
  };
}

}  // namespace quantize::onnx
