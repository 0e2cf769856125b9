#include "passes/quantize/insert_fake_quant.h"

#include <cmath>
#include <limits>

#include "passes/pass.h"
#include "rewriter/ops/ops.h"

namespace quantize {
namespace {

// Keeps the reciprocal of a scale, and the product of two, finite.
constexpr float kSmallestPeak = 1e-15f;

absl::Status CheckFinite(const Node& node, const Tensor& weights) {
  int broken = 0;
  for (const float value : weights.floats())
    broken |= static_cast<int>(!(std::abs(value) <= std::numeric_limits<float>::max()));
  if (broken == 0) return absl::OkStatus();
  return InvalidArgument("the weights of %s hold NaN or infinity; use a checkpoint from before training diverged",
                         node.label());
}

// FakeQuant has its channels on the last axis, so a depthwise filter is stored as [H, W, C * M].
Value QuantizeWeights(Patch& patch, const Dims& dims, const FittedWeights& fitted, int bits) {
  Dims stored_dims = dims;
  const auto channels = static_cast<int64_t>(fitted.peaks.size());
  if (dims.back() != channels) stored_dims = {dims[0], dims[1], channels};
  std::vector<float> lows;
  for (const float peak : fitted.peaks) lows.push_back(-peak);
  const Value rounded = patch.Add(
      "FakeQuantWithMinMaxVarsPerChannel",
      {patch.Const("weights", fitted.weights.Reshaped(stored_dims)), patch.Const("weights_min", Tensor::Vector(lows)),
       patch.Const("weights_max", Tensor::Vector(fitted.peaks))},
      {{"num_bits", int64_t{bits}}, {"narrow_range", true}});
  return stored_dims == dims ? rounded : patch.Reshape(DType::kFloat, rounded, dims);
}

absl::Status QuantizeLayer(Graph& graph, const Layer& layer, const QuantizationPlan& plan) {
  RETURN_IF_ERROR(CheckFinite(*layer.node, *layer.weights.stored));
  const auto found = plan.weights.find(layer.node->name());
  FittedWeights fitted = found != plan.weights.end() ? found->second : FittedWeights();
  if (fitted.peaks.empty()) {
    fitted.weights = *layer.weights.stored;
    fitted.peaks = ColumnPeaks(fitted.weights, layer.output_channels());
  }
  Patch patch(*layer.node);
  patch.SetInput(*layer.node, 1, QuantizeWeights(patch, layer.weights.dims, fitted, plan.weight_bits));
  if (!fitted.bias.empty()) {
    const Value bias = patch.Const("bias", Tensor::Vector(fitted.bias));
    if (layer.bias_add != nullptr) {
      patch.SetInput(*layer.bias_add, 1, bias);
    } else {
      patch.Replace(layer.output(), patch.Float("BiasAdd", {layer.output(), bias}));
    }
  }
  return ApplyPatch(graph, std::move(patch));
}

absl::Status QuantizeEmbedding(Graph& graph, const Node& gather, const Weights& table) {
  RETURN_IF_ERROR(CheckFinite(gather, *table.stored));
  Patch patch(gather);
  patch.SetInput(gather, 0,
                 QuantizeWeights(patch, table.dims, {*table.stored, ColumnPeaks(*table.stored, table.dims[1])}, 8));
  return ApplyPatch(graph, std::move(patch));
}

absl::Status QuantizeSite(Graph& graph, const Site& site, Range observed) {
  const Range range = RangeOnGrid(observed);
  Patch patch(*site.value.node);
  const Value rounded =
      patch.Add("FakeQuantWithMinMaxVars", {site.value, patch.Scalar("min", range.min), patch.Scalar("max", range.max)},
                {{"num_bits", int64_t{8}}, {"narrow_range", false}});
  if (site.is_from_float()) {
    for (const Use& use : site.integer_uses) patch.SetInput(*use.reader, use.index, rounded);
  } else {
    patch.Replace(site.value, rounded);
  }
  return ApplyPatch(graph, std::move(patch));
}

}  // namespace

std::optional<Range> FindRange(Value value, const Ranges& ranges) {
  for (; value; value = SelectedFrom(*value.node)) {
    if (const auto found = ranges.find(value.name()); found != ranges.end()) return found->second;
  }
  return std::nullopt;
}

std::vector<float> ColumnPeaks(const Tensor& weights, int64_t columns) {
  std::vector<float> peaks(columns, kSmallestPeak);
  for (const float* row = weights.data<float>(); row < weights.data<float>() + weights.size(); row += columns) {
    for (int64_t column = 0; column < columns; ++column) peaks[column] = std::max(peaks[column], std::abs(row[column]));
  }
  return peaks;
}

Range RangeOnGrid(Range observed) {
  const double low = std::min(observed.min, 0.0f);
  const double high = std::max(observed.max, low < -kSmallestPeak ? 0.0f : kSmallestPeak);
  const double zero_point = std::round(255 * -low / (high - low));
  // A side that is shorter than half a step gets no code of its own.
  const double scale =
      std::max(zero_point > 0 ? -low / zero_point : 0, zero_point < 255 ? high / (255 - zero_point) : 0);
  return {static_cast<float>(0 - zero_point * scale), static_cast<float>((255 - zero_point) * scale)};
}

absl::StatusOr<bool> InsertFakeQuant(Graph& graph, const Placement& placement, const QuantizationPlan& plan) {
  const int first_new_id = graph.id_limit();
  std::vector<std::optional<Range>> ranges;
  for (const Site& site : placement.sites) ranges.push_back(FindRange(site.value, plan.ranges));
  for (size_t i = 0; i < ranges.size(); ++i) {
    if (ranges[i]) RETURN_IF_ERROR(QuantizeSite(graph, placement.sites[i], *ranges[i]));
  }
  for (const Layer& layer : placement.layers) {
    if (layer.weights.quantizer == nullptr) RETURN_IF_ERROR(QuantizeLayer(graph, layer, plan));
  }
  for (const Node* gather : placement.embeddings) {
    const Weights table = *MatchEmbedding(*gather);
    if (table.quantizer == nullptr) RETURN_IF_ERROR(QuantizeEmbedding(graph, *gather, table));
  }
  return graph.id_limit() > first_new_id;
}

}  // namespace quantize
