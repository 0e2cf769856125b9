#include "passes/quantize/insert_fake_quant.h"

#include <cmath>
#include <limits>

#include "passes/pass.h"
#include "rewriter/ops/ops.h"

namespace quantize {
namespace {

absl::Status CheckFinite(const Node& node, const Tensor& weights) {
  int broken = 0;
  for (const float value : weights.floats())
    broken |= static_cast<int>(!(std::abs(value) <= std::numeric_limits<float>::max()));
  if (broken == 0) return absl::OkStatus();
  return InvalidArgument("the weights of %s hold NaN or infinity; use a checkpoint from before training diverged",
                         node.label());
}

Value RoundWhole(Patch& patch, Value value, Range range, int bits) {
  return patch.Add("FakeQuantWithMinMaxVars", {value, patch.Scalar("min", range.min), patch.Scalar("max", range.max)},
                   {{"num_bits", int64_t{bits}}, {"narrow_range", false}});
}

Value QuantizeWeights(Patch& patch, const Dims& dims, const FittedWeights& fitted, WeightFormat format) {
  if (format.per_tensor)
    return RoundWhole(patch, patch.Const("weights", fitted.weights.Reshaped(dims)), fitted.ranges[0], format.bits);
  // FakeQuant has its channels on the last axis, so a depthwise filter is stored as [H, W, C * M].
  Dims stored_dims = dims;
  const auto channels = static_cast<int64_t>(fitted.ranges.size());
  if (dims.back() != channels) stored_dims = {dims[0], dims[1], channels};
  std::vector<float> lows, highs;
  for (const Range range : fitted.ranges) {
    lows.push_back(range.min);
    highs.push_back(range.max);
  }
  const Value rounded =
      patch.Add("FakeQuantWithMinMaxVarsPerChannel",
                {patch.Const("weights", fitted.weights.Reshaped(stored_dims)),
                 patch.Const("weights_min", Tensor::Vector(lows)), patch.Const("weights_max", Tensor::Vector(highs))},
                {{"num_bits", int64_t{format.bits}}, {"narrow_range", true}});
  return stored_dims == dims ? rounded : patch.Reshape(DType::kFloat, rounded, dims);
}

absl::Status QuantizeLayer(Graph& graph, const Layer& layer, const QuantizationPlan& plan) {
  RETURN_IF_ERROR(CheckFinite(*layer.node, *layer.weights.stored));
  const auto found = plan.weights.find(layer.node->name());
  FittedWeights fitted = found != plan.weights.end() ? found->second : FittedWeights();
  if (fitted.ranges.empty()) {
    fitted.weights = *layer.weights.stored;
    fitted.ranges = plan.weight_format.FullRanges(fitted.weights, layer.output_channels());
  }
  Patch patch(*layer.node);
  patch.SetInput(*layer.node, 1, QuantizeWeights(patch, layer.weights.dims, fitted, plan.weight_format));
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

absl::Status QuantizeEmbedding(Graph& graph, const Node& gather, const Weights& table, WeightFormat format) {
  RETURN_IF_ERROR(CheckFinite(gather, *table.stored));
  Patch patch(gather);
  patch.SetInput(
      gather, 0,
      QuantizeWeights(patch, table.dims, {*table.stored, format.FullRanges(*table.stored, table.dims[1])}, format));
  return ApplyPatch(graph, std::move(patch));
}

absl::Status QuantizeSite(Graph& graph, const Site& site, Range observed) {
  Patch patch(*site.value.node);
  const Value rounded = RoundWhole(patch, site.value, RangeOnGrid(observed), 8);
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
    if (table.quantizer == nullptr)
      RETURN_IF_ERROR(QuantizeEmbedding(graph, *gather, table, {.per_tensor = plan.weight_format.per_tensor}));
  }
  return graph.id_limit() > first_new_id;
}

}  // namespace quantize
