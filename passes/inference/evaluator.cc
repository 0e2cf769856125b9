#include "passes/inference/evaluator.h"

#include "rewriter/ops/ops.h"

namespace quantize::inference {
namespace {

bool ForwardsFirstInput(const Node& node) {
  return node.num_inputs() > 0 && node.IsAnyOf({"Identity", "Switch", "Enter"});
}

}  // namespace

std::optional<Tensor> Evaluator::Find(Value value) {
  if (!value) return std::nullopt;
  std::vector<std::pair<const Node*, int>> path;
  if (Visit(*value.node)) path.emplace_back(value.node, 0);
  while (!path.empty()) {
    const auto [node, next] = path.back();
    if (next == (ForwardsFirstInput(*node) ? 1 : node->num_inputs())) {
      Compute(*node);
      path.pop_back();
    } else if (const Value input = node->input(next); Visit(*input.node)) {
      path.emplace_back(input.node, 0);
    } else if (Known(input) != nullptr) {
      ++path.back().second;
    } else {
      return std::nullopt;
    }
  }
  const Tensor* result = Known(value);
  return result != nullptr ? std::optional(*result) : std::nullopt;
}

std::optional<float> Evaluator::FindScalar(Value value) {
  if (!value || value.shape().num_elements() > 1) return std::nullopt;
  const std::optional<Tensor> tensor = Find(value);
  if (!tensor || tensor->size() != 1 || SizeOf(tensor->dtype()) == 0) return std::nullopt;
  return tensor->ToFloats()[0];
}

bool Evaluator::Visit(const Node& node) {
  if (!results_.try_emplace(&node).second) return false;
  std::optional<Tensor> given = source_ ? source_(node) : std::nullopt;
  if (const Tensor* constant = node.output().constant()) given = *constant;
  if (given) {
    results_[&node] = {*std::move(given)};
    return false;
  }
  const OpTraits traits = TraitsOf(node);
  return ForwardsFirstInput(node) || (traits.evaluable && !traits.stateful && !traits.control_flow);
}

void Evaluator::Compute(const Node& node) {
  if (ForwardsFirstInput(node)) {
    results_[&node] = std::vector(2, *Known(node.input(0)));
    return;
  }
  std::vector<Tensor> inputs;
  for (const Value input : node.inputs()) inputs.push_back(*Known(input));
  results_[&node] = Evaluate(node, inputs).value_or(std::vector<Tensor>());
}

const Tensor* Evaluator::Known(Value value) const {
  const std::vector<Tensor>& results = results_.at(value.node);
  return value.port < results.size() ? &results[value.port] : nullptr;
}

}  // namespace quantize::inference
