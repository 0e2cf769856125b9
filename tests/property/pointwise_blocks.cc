#include "tests/property/builder.h"

namespace quantize::property {
namespace {

// Of a constant that broadcasts into `x`: a scalar, one value per channel, or any of its axes.
Dims BroadcastDims(Builder& b, Value x) {
  if (b.OneIn(3)) return {};
  if (!b.OneIn(3)) return b.IsChannelsFirst(x) ? Dims{b.Channels(x), 1, 1} : Dims{b.Channels(x)};
  Dims dims(x.shape().dims().begin() + b.Int(0, x.shape().rank() - 1), x.shape().dims().end());
  for (int64_t& dim : dims) dim = dim == kUnknownDim || b.OneIn(2) ? 1 : dim;
  return dims;
}

Value EitherWay(Builder& b, const std::string& op, Value x, Value y) {
  return b.OneIn(3) ? b.Op(op, {y, x}) : b.Op(op, {x, y});
}

Value Bias(Builder& b, Value x) {
  if (x.shape().rank() < 2) return {};
  return b.Op("BiasAdd", {x, b.Parameter({b.Channels(x)})}, {{"data_format", b.Format(x)}});
}

Value BatchNorm(Builder& b, Value x) {
  const Dims dims = {b.Channels(x)};
  if (dims[0] < 1) return {};
  const Value gamma = b.Parameter(dims, 2), beta = b.Parameter(dims), mean = b.Parameter(dims);
  const Value variance = b.Const(b.Uniform(dims, 0.1F, 2));
  if (x.shape().rank() != 4 || (!b.channels_first && b.OneIn(4))) {
    const Value scale = b.Op("Mul", {b.Op("Rsqrt", {b.Op("AddV2", {variance, b.Scalar(1e-3F)})}), gamma});
    return b.Op("AddV2", {b.Op("Mul", {x, scale}), b.Op("Sub", {beta, b.Op("Mul", {mean, scale})})});
  }
  Attrs attrs = {{"is_training", false}, {"epsilon", b.Pick({1e-3F, 0.1F})}, {"data_format", b.Format(x)}};
  const bool is_old = b.OneIn(2);
  if (!is_old) attrs["U"] = DType::kFloat;
  return b.Op(is_old ? "FusedBatchNorm" : "FusedBatchNormV3", {x, gamma, beta, mean, variance}, attrs);
}

Value Arithmetic(Builder& b, Value x) {
  const Dims dims = BroadcastDims(b, x);
  if (NumElements(dims) < 1) return {};
  if (b.OneIn(6))
    return b.Op("RealDiv", {x, b.Const(b.OneIn(3) ? b.Uniform(dims, -2, -0.5F) : b.Uniform(dims, 0.5F, 2))});
  const Value operand = b.Parameter(dims, 2);
  return EitherWay(b, b.Pick({"Mul", "Mul", "Add", "AddV2", "Sub"}), x, operand);
}

Value Rectifier(Builder& b, Value x) { return b.Op(b.Pick({"Relu", "Relu", "Relu6"}), {x}); }

Value Clamp(Builder& b, Value x) {
  const Value low = b.Scalar(b.Pick({0.0F, 0.0F, -1.0F, 0.25F}));
  const Value high = b.Scalar(b.Pick({6.0F, 1.0F, 0.5F}));
  switch (b.Int(0, 4)) {
    case 0:
      return b.Op("ClipByValue", {x, low, high});
    case 1:
      return EitherWay(b, "Maximum", EitherWay(b, "Minimum", x, high), low);
    case 2:
      return EitherWay(b, "Maximum", x, low);
    case 3:
      return EitherWay(b, "Minimum", x, b.OneIn(4) ? low : high);
    default:
      return EitherWay(b, "Maximum", x, b.Parameter(BroadcastDims(b, x)));
  }
}

Value TwoSlopes(Builder& b, Value x) {
  const float alpha = b.Pick({0.1F, 0.3F, 0.0F, 1.0F, 1.5F, -0.5F});
  const Value slope = b.OneIn(2) ? b.Scalar(alpha) : b.Parameter(BroadcastDims(b, x), 1.5F);
  switch (b.Int(0, 4)) {
    case 0:
      return b.Op("LeakyRelu", {x}, {{"alpha", alpha}});
    case 1: {
      const Value scaled = EitherWay(b, "Mul", x, slope);
      return EitherWay(b, b.OneIn(4) ? "Minimum" : "Maximum", x, scaled);
    }
    case 2:
      return b.Op("Sub", {b.Op("Relu", {x}), EitherWay(b, "Mul", b.Op("Relu", {b.Op("Neg", {x})}), slope)});
    case 3:
      return b.Op("SelectV2", {b.Op(b.Pick({"Greater", "Less"}), {x, b.Scalar(0)}), x, b.Op("Mul", {x, slope})});
    default:
      return b.Op("Add", {b.Op("Relu", {x}), b.Op("Mul", {b.Op("Sub", {x, b.Op("Abs", {x})}), slope})});
  }
}

Value Curve(Builder& b, Value x) {
  if (b.OneIn(5)) return EitherWay(b, "Mul", x, b.Op("Sigmoid", {x}));
  if (b.OneIn(4)) {
    return b.Op("Mul", {b.Op("Mul", {x, b.Op("Relu6", {b.Op("Add", {x, b.Scalar(3)})})}), b.Scalar(1.0F / 6)});
  }
  return b.Op(b.Pick({"Sigmoid", "Tanh", "Elu", "Softplus", "Abs", "Neg", "Square", "Softmax"}), {x});
}

Value LayerNorm(Builder& b, Value x) {
  const Value axes = b.Indices(x.shape().rank() == 4 && b.OneIn(2) ? Ints{1, 2} : Ints{-1});
  const Value mean = b.Op("Mean", {x, axes}, {{"keep_dims", true}});
  const Value squares = b.Op("SquaredDifference", {x, b.Op("StopGradient", {mean})});
  const Value variance = b.Op("Mean", {squares, axes}, {{"keep_dims", true}});
  const Value scale =
      b.Op("Mul", {b.Op("Rsqrt", {b.Op("AddV2", {variance, b.Scalar(0.05F)})}), b.Parameter({x.shape().dim(-1)})});
  return b.Op("AddV2",
              {b.Op("Mul", {x, scale}), b.Op("Sub", {b.Parameter({x.shape().dim(-1)}), b.Op("Mul", {mean, scale})})});
}

Value LearnedQuantizer(Builder& b, Value x) {
  const float low = b.Pick({0.0F, -1.0F, -2.3F}), high = b.Pick({1.1F, 6.0F});
  return b.OneIn(2) ? b.Op("FakeQuantWithMinMaxArgs", {x}, {{"min", low}, {"max", high}})
                    : b.Op("FakeQuantWithMinMaxVars", {x, b.Scalar(low), b.Scalar(high)},
                           {{"narrow_range", b.OneIn(4)}, {"num_bits", b.Pick<int64_t>({8, 8, 8, 5})}});
}

Value Unchanged(Builder& b, Value x) {
  if (b.OneIn(4)) return b.Op("Reshape", {x, b.Op("Shape", {x})});
  return b.Op(b.Pick({"Identity", "StopGradient", "Snapshot"}), {x});
}

}  // namespace

std::span<const Block> PointwiseBlocks() {
  static constexpr Block kBlocks[] = {Bias,       Bias,       BatchNorm, BatchNorm,        Arithmetic,
                                      Arithmetic, Arithmetic, Rectifier, Rectifier,        Clamp,
                                      TwoSlopes,  Curve,      LayerNorm, LearnedQuantizer, Unchanged};
  return kBlocks;
}

}  // namespace quantize::property
