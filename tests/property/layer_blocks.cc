#include "tests/property/builder.h"

namespace quantize::property {
namespace {

Attrs WindowAttrs(Builder& b, Value x, int64_t rows, int64_t columns, std::string padding) {
  return {{"strides", b.Spatial(x, rows, columns)}, {"padding", std::move(padding)}, {"data_format", b.Format(x)}};
}

Attrs RandomWindow(Builder& b, Value x) {
  const int64_t rows = b.Pick({1, 1, 1, 2, 2, 3});
  const int64_t columns = b.OneIn(5) ? b.Int(1, 3) : rows;
  return WindowAttrs(b, x, rows, columns, b.Pick({"SAME", "VALID"}));
}

Attrs ConvolutionAttrs(Builder& b, Value x) {
  Attrs attrs = RandomWindow(b, x);
  if (b.OneIn(6)) {
    const Ints rates = {b.Int(1, 3), b.Int(1, 2)};
    attrs["strides"] = Ints{1, 1, 1, 1};
    attrs["dilations"] = b.Spatial(x, rates[0], rates[1]);
  }
  if (b.OneIn(8)) {
    Ints amounts(8);
    for (int i = 0; i < 4; ++i) amounts[i + (b.IsChannelsFirst(x) ? 4 : 2)] = b.Int(0, 2);
    attrs["padding"] = std::string("EXPLICIT");
    attrs["explicit_paddings"] = amounts;
  }
  return attrs;
}

// Mostly few, and at times more than a vector holds.
int64_t SomeChannels(Builder& b) { return b.OneIn(8) ? b.Pick({8, 16, 17, 33}) : b.Int(1, 6); }

Value Filter(Builder& b, int64_t depth, int64_t channels) {
  const int64_t rows = b.Pick({1, 1, 2, 3, 3, 5});
  return b.Weights({rows, b.OneIn(4) ? b.Int(1, 3) : rows, depth, channels});
}

Value Convolution(Builder& b, Value x) {
  const int64_t depth = b.Channels(x);
  const int64_t groups = depth % 2 == 0 && b.OneIn(4) ? b.Pick<int64_t>({2, depth}) : 1;
  const Value filter = Filter(b, depth / groups, groups == 1 ? SomeChannels(b) : groups * b.Int(1, 2));
  return b.Op("Conv2D", {x, filter}, ConvolutionAttrs(b, x));
}

Value Depthwise(Builder& b, Value x) {
  const Value filter = Filter(b, b.Channels(x), b.Pick({1, 1, 2, 3}));
  return b.Op("DepthwiseConv2dNative", {x, filter}, ConvolutionAttrs(b, x));
}

// Dilation as tf.nn.atrous_conv2d spells it, with paddings and crops that need not agree.
Value Atrous(Builder& b, Value x) {
  if (x.shape().rank() != 4 || b.channels_first) return {};
  const Ints rates = {b.Int(1, 3), b.Int(2, 3)};
  Ints paddings, crops;
  for (int axis = 0; axis < 2; ++axis) {
    const int64_t margin = b.Pick<int64_t>({0, rates[axis], rates[axis], 1});
    const int64_t filling = (rates[axis] - (x.shape().dim(axis + 1) + 2 * margin) % rates[axis]) % rates[axis];
    paddings.insert(paddings.end(), {margin, margin + filling});
    crops.insert(crops.end(), {b.OneIn(8) ? 1 : 0, b.OneIn(8) ? 0 : filling});
  }
  Value y = b.Op("SpaceToBatchND", {x, b.Indices(rates), b.Pairs(paddings)});
  const char* op = b.Pick({"Conv2D", "DepthwiseConv2dNative"});
  const Value filter = Filter(b, b.Channels(x), b.Int(1, 2));
  y = b.Op(op, {y, filter}, WindowAttrs(b, x, 1, 1, b.OneIn(6) ? "SAME" : "VALID"));
  if (b.OneIn(4)) y = AnyOf(PointwiseBlocks(), b, y);
  return b.Op("BatchToSpaceND", {y, b.Indices(rates), b.Pairs(crops)});
}

Value TransposedConvolution(Builder& b, Value x) {
  if (x.shape().rank() != 4) return {};
  const Dims filter = {b.Int(1, 4), b.Int(1, 3), b.Int(1, 4), b.Channels(x)};
  const Ints strides = {b.Int(1, 3), b.Int(1, 2)};
  const bool is_valid = b.OneIn(2);
  Ints factors = b.Spatial(x, strides[0], strides[1]), offsets(4);
  for (int axis = 0; axis < 2; ++axis) {
    offsets[axis + (b.channels_first ? 2 : 1)] = (is_valid ? filter[axis] - 1 : 0) - b.Int(0, strides[axis] - 1);
  }
  factors[b.ChannelAxis(x)] = 0;
  offsets[b.ChannelAxis(x)] = filter[2];
  const Value sizes = b.Op("Add", {b.Op("Mul", {b.Op("Shape", {x}), b.Indices(factors)}), b.Indices(offsets)});
  Attrs attrs = WindowAttrs(b, x, strides[0], strides[1], is_valid ? "VALID" : "SAME");
  attrs["T"] = DType::kFloat;
  return b.Op("Conv2DBackpropInput", {sizes, b.Weights(filter), x}, attrs);
}

Value Convolution1D(Builder& b, Value x) {
  if (x.shape().rank() != 3 || b.channels_first) return {};
  const Value image = b.Op("ExpandDims", {x, b.Index(1)});
  const Value filter = b.Op("ExpandDims", {b.Weights({b.Int(1, 3), b.Channels(x), SomeChannels(b)}), b.Index(0)});
  return b.Op("Squeeze", {b.Op("Conv2D", {image, filter}, RandomWindow(b, x))}, {{"squeeze_dims", Ints{1}}});
}

Value Product(Builder& b, Value x, int64_t channels) {
  const int rank = x.shape().rank();
  const int64_t depth = x.shape().dim(-1);
  const bool is_transposed = b.OneIn(4);
  const Value weights = b.Weights(is_transposed ? Dims{channels, depth} : Dims{depth, channels});
  if (b.OneIn(5)) {
    const std::string rows = b.OneIn(2) ? "..." : std::string("abcde").substr(0, rank - 1);
    const std::string equation = rows + (is_transposed ? "i,oi->" : "i,io->") + rows + "o";
    return b.Op("Einsum", {x, weights}, {{"equation", equation}, {"N", int64_t{2}}});
  }
  return rank == 2 ? b.Op("MatMul", {x, weights}, {{"transpose_b", is_transposed}})
                   : b.Op("BatchMatMulV2", {x, weights}, {{"adj_y", is_transposed}});
}

Value Dense(Builder& b, Value x) { return Product(b, x, SomeChannels(b)); }

Value FlatDense(Builder& b, Value x) {
  const Dims& dims = x.shape().dims();
  return Dense(b, b.Op("Reshape", {x, b.Indices({-1, NumElements({dims.begin() + 1, dims.end()})})}));
}

Value WeightsOnTheLeft(Builder& b, Value x) {
  const bool turns_weights = b.OneIn(2), turns_x = b.OneIn(2);
  Dims dims = {b.Int(1, 4), x.shape().dim(turns_x ? -1 : -2)};
  if (turns_weights) std::swap(dims[0], dims[1]);
  return x.shape().rank() == 2
             ? b.Op("MatMul", {b.Weights(dims), x}, {{"transpose_a", turns_weights}, {"transpose_b", turns_x}})
             : b.Op("BatchMatMulV2", {b.Weights(dims), x}, {{"adj_x", turns_weights}, {"adj_y", turns_x}});
}

Value Pool(Builder& b, Value x) {
  Attrs attrs = RandomWindow(b, x);
  const Ints window = {b.Int(1, 3), b.Int(1, 3)};
  attrs["ksize"] = b.Spatial(x, window[0], window[1]);
  return b.Op(b.Pick({"MaxPool", "AvgPool"}), {x}, attrs);
}

}  // namespace

Value Project(Builder& b, Value x, int64_t channels) {
  if (x.shape().rank() < 2) return {};
  if (x.shape().rank() != 4) return Product(b, x, channels);
  return b.Op("Conv2D", {x, Filter(b, b.Channels(x), channels)}, WindowAttrs(b, x, 1, 1, "SAME"));
}

std::span<const Block> LayerBlocks() {
  static constexpr Block kBlocks[] = {
      Convolution,   Convolution, Convolution, Depthwise,        Depthwise, Atrous, TransposedConvolution,
      Convolution1D, Dense,       FlatDense,   WeightsOnTheLeft, Pool,      Pool};
  return kBlocks;
}

}  // namespace quantize::property
