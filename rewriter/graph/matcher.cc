#include "rewriter/graph/matcher.h"

#include <algorithm>
#include <cmath>

namespace quantize {

bool Pattern::Matches(Value value) const {
  return Matches(value, [] { return true; });
}

Pattern Pattern::Where(std::function<bool(Value)> condition) const {
  return Pattern([test = test_, condition = std::move(condition)](Value value, const Rest& rest) {
    return test(value, [&] { return condition(value) && rest(); });
  });
}

Pattern Pattern::Bind(const Node** node) const {
  return Where([node](Value value) { return (*node = value.node) != nullptr; });
}

Pattern Pattern::Bind(Value* capture) const {
  return Where([capture](Value value) { return static_cast<bool>(*capture = value); });
}

Pattern Pattern::SingleUse() const {
  return Where([](Value value) { return value.sole_reader() != nullptr; });
}

namespace m {
namespace {

bool InputsMatch(const Node& node, const std::vector<Pattern>& inputs, int index, const Pattern::Rest& rest) {
  if (index == node.num_inputs()) return rest();
  return inputs[index].Matches(node.input(index), [&] { return InputsMatch(node, inputs, index + 1, rest); });
}

bool IsResultOf(Value value, const OpNames& ops) {
  return value.port == 0 && std::ranges::contains(ops, value.node->op());
}

Pattern OneNumber() {
  return Const().Where(
      [](Value value) { return value.constant()->size() == 1 && SizeOf(value.constant()->dtype()) > 0; });
}

}  // namespace

Pattern Any() {
  return Pattern([](Value, const Pattern::Rest& rest) { return rest(); });
}

Pattern Any(Value* value) { return Any().Bind(value); }

Pattern Same(const Value* earlier) {
  return Any().Where([earlier](Value value) { return value == *earlier; });
}

Pattern Const() {
  return Any().Where([](Value value) { return value.constant() != nullptr; });
}

Pattern Const(const Tensor** tensor) {
  return Any().Where([tensor](Value value) { return (*tensor = value.constant()) != nullptr; });
}

Pattern Scalar(float* number) {
  return OneNumber().Where([number](Value value) {
    *number = value.constant()->ToFloats()[0];
    return true;
  });
}

Pattern ScalarNear(float number) {
  return OneNumber().Where(
      [number](Value value) { return std::abs(value.constant()->ToFloats()[0] - number) <= 1e-6f * std::abs(number); });
}

Pattern Op(OpNames ops) {
  return Any().Where([ops = std::move(ops)](Value value) { return IsResultOf(value, ops); });
}

Pattern Op(OpNames ops, std::vector<Pattern> inputs) {
  return Pattern([ops = std::move(ops), inputs = std::move(inputs)](Value value, const Pattern::Rest& rest) {
    return IsResultOf(value, ops) && value.node->inputs().size() == inputs.size() &&
           InputsMatch(*value.node, inputs, 0, rest);
  });
}

Pattern Commutative(const OpNames& ops, const Pattern& a, const Pattern& b) {
  // `a` goes first in both orders, since `b` may refer to what it captured.
  return Pattern([ops, a, b](Value value, const Pattern::Rest& rest) {
    if (!IsResultOf(value, ops) || value.node->num_inputs() != 2) return false;
    const auto matches_with_a_at = [&](int index) {
      return a.Matches(value.node->input(index), [&] { return b.Matches(value.node->input(1 - index), rest); });
    };
    return matches_with_a_at(0) || matches_with_a_at(1);
  });
}

Pattern Add(const Pattern& a, const Pattern& b) { return Commutative({"Add", "AddV2"}, a, b); }

Pattern Mul(const Pattern& a, const Pattern& b) { return Commutative({"Mul"}, a, b); }

Pattern AnyOf(std::vector<Pattern> alternatives) {
  return Pattern([alternatives = std::move(alternatives)](Value value, const Pattern::Rest& rest) {
    return std::any_of(alternatives.begin(), alternatives.end(),
                       [&](const Pattern& alternative) { return alternative.Matches(value, rest); });
  });
}

}  // namespace m
}  // namespace quantize
