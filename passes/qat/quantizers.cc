#include "passes/qat/quantizers.h"

#include <numeric>

#include "passes/inference/training_aids.h"

namespace quantize::qat {
namespace {

// Keeps a range from being empty, and the reciprocal of its step finite.
constexpr float kSmallestBound = 1e-12F;
constexpr float kRangeDecay = 0.99F;
// Calibration counts as much as about ten batches.
constexpr float kCalibrationWeight = 0.1F;

Value FakeQuant(Builder& builder, absl::string_view op, std::vector<Value> inputs, int bits, bool narrow_range) {
  // This is what gradient_override_map records. It makes tf.gradients pass the gradient straight through, as the
  // backward pass in the file does: the named op has the gradient (dy, None, None) in TensorFlow 1 and 2.
  const std::string straight_through = "QuantizeAndDequantizeV2";
  return builder.Named(
      op, op, std::move(inputs),
      {{"num_bits", int64_t{bits}}, {"narrow_range", narrow_range}, {"_gradient_op_type", straight_through}});
}

Ints FirstAxes(size_t count) {
  Ints axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Value AtLeastSmallest(Builder& builder, Value bound) {
  return builder.Float("Maximum", {bound, builder.Scalar("smallest", kSmallestBound)});
}

// The extremes of a tensor, widened to hold zero.
std::pair<Value, Value> Extremes(Builder& builder, Value value) {
  const Value flat = builder.Reshape(value, {-1});
  const Value zero = builder.Scalar("zero", 0);
  const bool is_rectified = value.node->IsAnyOf({"Relu", "Relu6"});
  return {is_rectified ? zero : builder.Float("Minimum", {builder.Reduce("Min", flat, {0}), zero}),
          AtLeastSmallest(builder, builder.Reduce("Max", flat, {0}))};
}

const Node& Unpack(Builder& builder, Value averages) {
  return *builder.Float("Unpack", {averages}, {{"num", int64_t{3}}, {"axis", int64_t{0}}}).node;
}

}  // namespace

Value RoundPerChannel(Builder& builder, const WeightSite& site, int bits) {
  // FakeQuant has its channels on the last axis.
  Dims dims = site.dims;
  if (site.is_depthwise()) dims = {dims[0], dims[1], dims[2] * dims[3]};
  Ints swap_last_axes = FirstAxes(dims.size());
  std::swap(swap_last_axes.back(), swap_last_axes[dims.size() - 2]);
  const auto arrange = [&](Value value, const Dims& shape) {
    if (!site.is_transposed()) return site.is_depthwise() ? builder.Reshape(value, shape) : value;
    return builder.Float("Transpose", {value, builder.Indices("permutation", swap_last_axes)},
                         {{"Tperm", DType::kInt32}});
  };
  const Value weights = arrange(site.weights, dims);
  const Value peaks =
      AtLeastSmallest(builder, builder.Reduce("Max", builder.Float("Abs", {weights}), FirstAxes(dims.size() - 1)));
  const Value rounded = FakeQuant(builder, "FakeQuantWithMinMaxVarsPerChannel",
                                  {weights, builder.Float("Neg", {peaks}), peaks}, bits, /*narrow_range=*/true);
  return arrange(rounded, site.dims);
}

Value RoundPerTensor(Builder& builder, const WeightSite& site, Value scale, int bits) {
  Value weights = site.weights;
  if (scale) {
    // A channel whose gamma is 0 adds nothing to the output, but its gamma learns only if its weights survive. So it
    // borrows the usual scale of the others.
    const Value flat = builder.Reshape(scale, {-1});
    const Value usual = AtLeastSmallest(builder, builder.Reduce("Mean", builder.Float("Abs", {flat}), {0}));
    const Value is_zero = builder.Float("Equal", {flat, builder.Scalar("zero", 0)});
    const Value safe = builder.Float("Select", {is_zero, builder.Float("Add", {flat, usual}), flat});

    scale = builder.Float("StopGradient", {builder.Reshape(safe, site.channel_dims())});
    weights = builder.Float("Mul", {weights, scale});
  }
  const auto [min, max] = Extremes(builder, weights);
  const Value rounded =
      FakeQuant(builder, "FakeQuantWithMinMaxVars", {weights, min, max}, bits, /*narrow_range=*/false);
  return scale ? builder.Float("RealDiv", {rounded, scale}) : rounded;
}

Tensor StartingRange(const std::optional<Range>& calibrated) {
  if (!calibrated) return Tensor(DType::kFloat, {3});
  const Range range = calibrated->Union({0, kSmallestBound});
  return Tensor::Vector<float>({range.min * kCalibrationWeight, range.max * kCalibrationWeight, kCalibrationWeight});
}

RoundedActivation RoundActivation(Builder& builder, Value value, const Node& range) {
  const auto [low, high] = Extremes(builder, value);
  const Value observed =
      builder.Float("Pack", {low, high, builder.Scalar("one", 1)}, {{"N", int64_t{3}}, {"axis", int64_t{0}}});
  const Value stored = builder.Read(range);
  const Value has_learned = builder.Float("Greater", {Unpack(builder, stored).output(2), builder.Scalar("zero", 0)});
  const Node& averages = Unpack(builder, builder.SelectUntilExport(has_learned, stored, observed));
  const auto debiased = [&](absl::string_view name, int port) {
    return builder.Named(name, "RealDiv", {averages.output(port), averages.output(2)}, {{"T", DType::kFloat}});
  };
  const Value rounded =
      FakeQuant(builder, "FakeQuantWithMinMaxVars", {value, debiased("min", 0), debiased("max", 1)}, 8,
                /*narrow_range=*/false);
  builder.graph().SetAttr(*rounded.node, kLearnsRangeAttr, true);
  return {rounded, observed};
}

Value RoundToFixedRange(Builder& builder, Value value, Range range) {
  return FakeQuant(builder, "FakeQuantWithMinMaxVars",
                   {value, builder.Scalar("min", range.min), builder.Scalar("max", range.max)}, 8,
                   /*narrow_range=*/false);
}

const Node& UpdateRange(Graph& graph, const Node& range, std::span<const RoundedActivation> sites) {
  Builder builder(graph, range, "update");
  Value observed = sites.front().observed;
  if (sites.size() > 1) {
    const Value signs = builder.Const("signs", Tensor::Vector<float>({-1, 1, 1}));
    Value widest = builder.Float("Mul", {observed, signs});
    for (const RoundedActivation& site : sites.subspan(1)) {
      widest = builder.Float("Maximum", {widest, builder.Float("Mul", {site.observed, signs})});
    }
    observed = builder.Float("Mul", {widest, signs});
  }
  const Value excess = builder.Float("Sub", {builder.Read(range), observed});
  const Node& update =
      builder.Assign("Sub", range, builder.Float("Mul", {excess, builder.Scalar("rate", 1 - kRangeDecay)}));
  for (const RoundedActivation& site : sites) graph.AddControlEdge(*site.rounded.node, update);
  return update;
}

}  // namespace quantize::qat
