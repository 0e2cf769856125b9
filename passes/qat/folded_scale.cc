#include "passes/inference/data_flow.h"
#include "passes/qat/batch_norm.h"
#include "rewriter/ops/ops.h"

namespace quantize::qat {
namespace {

// Copies a constant of the inference graph into the training graph, where its variables are live. Null if it is more
// than a short formula.
Value CopyFormula(Builder& builder, Value constant, int depth = 0) {
  constexpr int kDeepest = 8;
  if (const Node* variable = SourceVariable(constant, builder.graph())) return builder.Read(*variable);
  const Value origin = inference::Origin(constant);
  const Node& node = *origin.node;
  if (depth > kDeepest || TraitsOf(node).control_flow) return {};
  std::vector<Value> inputs;
  for (const Value input : node.inputs()) {
    if (!inputs.emplace_back(CopyFormula(builder, input, depth + 1))) return {};
  }
  Attrs attrs = node.attrs();
  std::erase_if(attrs, [](const auto& attr) { return attr.first.starts_with('_'); });
  return builder.Named(node.op(), node.op(), std::move(inputs), std::move(attrs)).node->output(origin.port);
}

// The factor by which `step` multiplies `x`, for a step that is affine; null for a factor of 1.
std::optional<Value> FactorOf(Builder& builder, const Node& step, Value x, const NodeSet& from_data, int64_t channels) {
  if (step.IsAnyOf({"Identity", "BiasAdd", "BatchToSpaceND", "Squeeze"})) return Value{};
  if (inference::IsFusedBatchNorm(step) && !inference::UsesBatchStatistics(step)) {
    const Value gamma = CopyFormula(builder, step.input(1));
    const Value variance = CopyFormula(builder, step.input(4));
    if (!gamma || !variance) return std::nullopt;
    const Value padded =
        builder.Float("Add", {variance, builder.Scalar("epsilon", step.attr<float>("epsilon", 1e-4F))});
    return builder.Float("Mul", {gamma, builder.Float("Rsqrt", {padded})});
  }
  if (step.num_inputs() != 2) return std::nullopt;
  const bool is_first = step.input(0) == x;
  const Value other = step.input(is_first ? 1 : 0);
  if (from_data[*other.node] || other.shape().num_elements() != channels) return std::nullopt;
  if (step.IsAnyOf({"Add", "AddV2"}) || (step.Is("Sub") && is_first)) return Value{};
  const bool divides = step.Is("RealDiv") && is_first;
  const Value factor = step.Is("Mul") || divides ? CopyFormula(builder, other) : Value{};
  if (!factor) return std::nullopt;
  return builder.Reshape(divides ? builder.Float("Reciprocal", {factor}) : factor, {-1});
}

}  // namespace

Value BuildFoldedScale(Builder& builder, const WeightSite& site, const NodeSet& from_data) {
  // Export respells the other layers before it folds anything, and needs their weights plain for that.
  if (TraitsOf(*site.layer).role != QuantRole::kLayer) return {};
  const int64_t channels = NumElements(site.channel_dims());
  Value scale;
  for (Value x = site.exported_layer->output(); const Node* step = x.sole_reader(); x = step->output()) {
    const std::optional<Value> factor = FactorOf(builder, *step, x, from_data, channels);
    if (!factor) break;
    if (*factor) scale = scale ? builder.Float("Mul", {scale, *factor}) : *factor;
  }
  return scale;
}

}  // namespace quantize::qat
