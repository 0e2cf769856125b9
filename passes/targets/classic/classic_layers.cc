#include "passes/targets/classic/classic_layers.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "passes/lower/integer_weights.h"
#include "passes/lower/products.h"
#include "rewriter/ops/codes.h"

namespace quantize::classic {
namespace {

// The two roundings before a QuantizedBiasAdd may together be this much coarser than the one after it.
constexpr double kCoarsest = 2;

absl::StatusOr<IntegerWeights> OnOwnZeroPoint(const Weights& weights, int64_t columns) {
  ASSIGN_OR_RETURN(const std::vector<Grid> grids, GridsOf(*weights.quantizer));
  return ToIntegers(weights, columns, grids[0].zero_point);
}

// One grid for the whole tensor, and the factors by which the columns depart from it; none if they all agree.
struct Scaling {
  explicit Scaling(const IntegerWeights& weights) {
    const auto [least, most] = std::minmax_element(weights.scales.begin(), weights.scales.end());
    grid = ExactGrid({static_cast<float>(std::max(-*least, *most)), weights.zero_point});
    if (*least == *most && *least > 0) return;
    for (const double scale : weights.scales) factors.push_back(static_cast<float>(scale / grid.scale));
  }

  Grid grid;
  std::vector<float> factors;
};

std::vector<Range> ChannelReach(const IntegerWeights& weights, float weight_step, const Grid& input) {
  const size_t columns = weights.scales.size();
  std::vector<int32_t> positive(columns), negative(columns);
  for (size_t row = 0; row < weights.steps.size(); row += columns) {
    for (size_t column = 0; column < columns; ++column) {
      const int16_t step = weights.steps[row + column];
      (step > 0 ? positive : negative)[column] += step;
    }
  }
  std::vector<Range> reach;
  for (size_t column = 0; column < columns; ++column) {
    const float up = static_cast<float>(positive[column]) * weight_step;
    const float down = static_cast<float>(negative[column]) * weight_step;
    reach.push_back({up * input.low() + down * input.high(), up * input.high() + down * input.low()});
  }
  return reach;
}

// A one-dimensional convolution never takes a stride along its other axis, so that one can follow the first.
Window WithEqualStrides(Window window, const Layer& layer) {
  for (const int axis : {0, 1}) {
    const bool is_flat = layer.input().shape().dim(1 + axis) == 1 && layer.weights.dims[axis] == 1;
    if (is_flat && window.padding != Padding::kExplicit) window.strides[axis] = window.strides[1 - axis];
  }
  return window;
}

double LargestBound(const Grid& a, const Grid& b) { return std::max({-a.low(), a.high(), -b.low(), b.high()}); }

// For one range in seven, QuantizedBiasAdd rounds its own zero off the middle code, and every sum is then too low by
// 1/64 of the largest bound. A slightly larger step avoids that.
void AvoidOffset(Grid& a, Grid& b) {
  for (;;) {
    const auto bound = static_cast<float>(LargestBound(a, b) * (1 << 17));
    if (ops::QuantizeMinFirst(Tensor::Scalar(0.0f), {-bound, bound}, DType::kQint32).ToInts()[0] == 0) return;
    for (Grid* grid : {&a, &b}) grid->scale += std::ldexp(1.0f, std::ilogb(grid->scale) - 15);
  }
}

}  // namespace

absl::StatusOr<Product> LayerWriter::Multiply(const Layer& layer, Bytes input) {
  ASSIGN_OR_RETURN(IntegerWeights weights, OnOwnZeroPoint(layer.weights, layer.output_channels()));
  FitAccumulator(weights, std::vector<float>(layer.output_channels()), 1, std::numeric_limits<int32_t>::max());
  Window window = WithEqualStrides(WindowOf(layer), layer);
  const bool fits = QuantizedConvFits(window, layer);
  if (!fits || window.padding == Padding::kExplicit) {
    Value real = Dequantize(patch_, input);
    if (window.padding == Padding::kExplicit)
      real = patch_.Float("Pad", {real, ExplicitPaddings(patch_, window)}, {{"Tpaddings", DType::kInt32}});
    input = Quantize(patch_, fits ? real : ExtractWindows(patch_, real, window, weights.dims), /*rank=*/4, input.grid);
  }
  Scaling scaling(weights);
  const Bytes stored = WithRange(patch_, constants_.Weights(weights.Stored(DType::kQuint8)), scaling.grid);
  Product product{.sums = {Ranged::OutputsOf(QuantizedProduct(patch_, layer, window, Operands(input, stored)))},
                  .factors = std::move(scaling.factors)};
  if (input.grid) product.channels = ChannelReach(weights, scaling.grid.scale, *input.grid);
  product.sums.reach = input.grid ? 0 : INFINITY;
  for (const Range channel : product.channels)
    product.sums.reach = std::max<double>({product.sums.reach, -channel.min, channel.max});
  return product;
}

Value LayerWriter::Scaled(Value real, const std::vector<float>& factors, const Dims& dims) {
  return factors.empty() ? real : patch_.Float("Mul", {real, patch_.Const("factors", Tensor::Of(dims, factors))});
}

Value LayerWriter::Real(const Product& product) {
  return Scaled(Dequantize(patch_, product.sums), product.factors, {static_cast<int64_t>(product.factors.size())});
}

absl::StatusOr<Value> LayerWriter::RealWeights(const Layer& layer) {
  ASSIGN_OR_RETURN(const IntegerWeights weights, OnOwnZeroPoint(layer.weights, layer.output_channels()));
  const Scaling scaling(weights);
  const Bytes stored = WithRange(patch_, constants_.Weights(weights.Stored(DType::kQuint8)), scaling.grid);
  return Scaled(Dequantize(patch_, stored), scaling.factors, {weights.dims[2], weights.dims[3]});
}

absl::StatusOr<Value> LayerWriter::Gather(const Node& gather, const Weights& table) {
  ASSIGN_OR_RETURN(const IntegerWeights weights, OnOwnZeroPoint(table, table.dims[1]));
  const Scaling scaling(weights);
  const Value rows = GatherFrom(patch_, gather, constants_.Weights(weights.Stored(DType::kQuint8)));
  return Scaled(Dequantize(patch_, WithRange(patch_, rows, scaling.grid)), scaling.factors, {table.dims[1]});
}

absl::StatusOr<Bytes> LayerWriter::AddBias(const Product& product, std::vector<float> bias, const Destination& to) {
  if (!product.factors.empty()) return Unsupported("its weights have a scale for each channel");
  if (std::all_of(bias.begin(), bias.end(), [](float value) { return value == 0; }))
    return Finish(patch_, product.sums, to);
  const auto spread = [&] {
    const auto [least, most] = std::minmax_element(bias.begin(), bias.end());
    return ExactGridFor({*least, *most});
  };
  if (!to.grid) {
    // QuantizedBiasAdd is right only for some ranges, and these are not known yet.
    return Add(patch_, Requantize(patch_, product.sums, std::nullopt), Constant(patch_, "bias", bias, spread()), to);
  }

  // The first rounding needs codes only for what does not saturate after the bias.
  const Range kept = Range{to.grid->low(), to.grid->high()}.ClampedTo(to.clamp);
  Range unbiased;
  for (size_t i = 0; i < product.channels.size(); ++i) {
    const Range reach = product.channels[i];
    bias[i] = std::clamp(bias[i], kept.min - reach.max, kept.max - reach.min);
    unbiased = unbiased.Union(Range{kept.min - bias[i], kept.max - bias[i]}.ClampedTo(reach));
  }
  Grid first = ExactGridFor(unbiased), bias_grid = spread();
  if (Wraps(product.sums.reach, first)) return Unsupported("Requantize could wrap around");

  if (std::hypot(first.scale, bias_grid.scale) > kCoarsest * to.grid->scale)
    return Unsupported("its bias is too large to be added in eight bits");
  if (LargestBound(first, bias_grid) > 1e30) return Unsupported("the range of QuantizedBiasAdd would overflow");
  AvoidOffset(first, bias_grid);
  const Value sum = patch_.Add(
      "QuantizedBiasAdd", Operands(Requantize(patch_, product.sums, first), Constant(patch_, "bias", bias, bias_grid)),
      {{"T1", DType::kQuint8}, {"T2", DType::kQuint8}, {"out_type", DType::kQint32}});
  return Finish(patch_, Sums{Ranged::OutputsOf(sum), 2 * LargestBound(first, bias_grid)}, to);
}

}  // namespace quantize::classic
