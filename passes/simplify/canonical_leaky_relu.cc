// Maximum(x, a * x), Relu(x) - a * Relu(-x), Relu(x) + a * (x - Abs(x)) / 2, Select(x > 0, x, a * x), ...
//   =>  LeakyRelu(x)                                    for one slope a <= 1
//   =>  AddV2(Relu(x), Mul(Minimum(x, 0), a))           otherwise
//
// Rather than list the spellings, the pass works out the slope of an expression on each side of x = 0.

#include <algorithm>

#include "passes/simplify/builders.h"
#include "passes/simplify/passes.h"
#include "passes/simplify/queries.h"
#include "rewriter/graph/matcher.h"

namespace quantize::simplify {
namespace {

constexpr int kMostDepth = 6;

struct Slope {
  float positive;
  float negative;

  bool operator==(const Slope&) const = default;
};

// One slope, or one for each element of a constant that broadcasts against x.
struct Slopes {
  std::vector<Slope> values;
  Dims dims;
};

using MaybeSlopes = std::optional<Slopes>;

MaybeSlopes Uniform(float slope) { return Slopes{{{slope, slope}}, {}}; }

MaybeSlopes Combine(const MaybeSlopes& a, const MaybeSlopes& b, Slope (*combine)(Slope, Slope)) {
  if (!a || !b || (a->values.size() > 1 && b->values.size() > 1 && a->dims != b->dims)) return std::nullopt;
  Slopes result = a->values.size() > 1 ? *a : *b;
  for (size_t i = 0; i < result.values.size(); ++i) {
    result.values[i] = combine(a->values[i % a->values.size()], b->values[i % b->values.size()]);
  }
  return result;
}

Slope Sum(Slope a, Slope b) { return {a.positive + b.positive, a.negative + b.negative}; }
Slope Difference(Slope a, Slope b) { return {a.positive - b.positive, a.negative - b.negative}; }
Slope Product(Slope a, Slope b) { return {a.positive * b.positive, a.negative * b.negative}; }
Slope Quotient(Slope a, Slope b) { return {a.positive / b.positive, a.negative / b.negative}; }
// Below zero, the smaller slope gives the larger value.
Slope Larger(Slope a, Slope b) { return {std::max(a.positive, b.positive), std::min(a.negative, b.negative)}; }
Slope Smaller(Slope a, Slope b) { return {std::min(a.positive, b.positive), std::max(a.negative, b.negative)}; }
Slope BySign(Slope above, Slope below) { return {above.positive, below.negative}; }

MaybeSlopes Factors(Value value) {
  const Tensor* tensor = value.constant();
  if (tensor == nullptr || tensor->dtype() != DType::kFloat || tensor->size() == 0) return std::nullopt;
  Slopes slopes{{}, tensor->size() == 1 ? Dims{} : tensor->dims()};
  for (const float factor : tensor->floats()) slopes.values.push_back({factor, factor});
  return slopes;
}

// Nothing unless `value` is a multiple of x on each side of zero.
MaybeSlopes SlopesOf(Value value, Value x, int depth) {
  if (value == x) return Uniform(1);
  if (ConstantScalar(value, x) == 0.0f) return Uniform(0);
  if (depth == 0) return std::nullopt;
  const Node& node = *value.node;
  const auto of = [&](int index) { return SlopesOf(node.input(index), x, depth - 1); };
  if (node.IsAnyOf({"Add", "AddV2"})) return Combine(of(0), of(1), Sum);
  if (node.Is("Sub")) return Combine(of(0), of(1), Difference);
  if (node.Is("Neg")) return Combine(Uniform(0), of(0), Difference);
  if (node.Is("Maximum")) return Combine(of(0), of(1), Larger);
  if (node.Is("Minimum")) return Combine(of(0), of(1), Smaller);
  if (node.Is("Relu")) return Combine(of(0), Uniform(0), Larger);
  if (node.Is("Abs")) return Combine(of(0), Combine(Uniform(0), of(0), Difference), Larger);
  if (node.Is("RealDiv")) return Combine(of(0), Factors(node.input(1)), Quotient);
  if (node.Is("Mul")) {
    const int side = node.input(0).constant() == nullptr ? 0 : 1;
    return Combine(of(side), Factors(node.input(1 - side)), Product);
  }
  if (!node.IsAnyOf({"Select", "SelectV2"})) return std::nullopt;
  const Node& test = *node.input(0).node;
  if (test.input(0) != x || ConstantScalar(test.input(1), x) != 0.0f) return std::nullopt;
  if (test.IsAnyOf({"Greater", "GreaterEqual"})) return Combine(of(1), of(2), BySign);
  return test.IsAnyOf({"Less", "LessEqual"}) ? Combine(of(2), of(1), BySign) : std::nullopt;
}

Value FirstVariableInput(const Node& node) {
  const auto found =
      std::find_if(node.inputs().begin(), node.inputs().end(), [](Value input) { return input.constant() == nullptr; });
  return found == node.inputs().end() ? Value{} : *found;
}

bool IsCanonicalParametricRelu(const Node& node, Value x) {
  const Pattern below = m::Op({"Minimum"}, {m::Same(&x), m::Const()});
  return m::Op({"AddV2"}, {m::Op({"Relu"}, {m::Same(&x)}), m::Op({"Mul"}, {below, m::Const()})}).Matches(node);
}

Outcome RespellFor(const Node& node, Value x, const Slopes& slopes, Patch& patch) {
  std::vector<float> leaks;
  for (const Slope slope : slopes.values) {
    if (slope.positive != 1) return Outcome::NoMatch();
    leaks.push_back(slope.negative);
  }
  // TensorFlow 1.14 computes LeakyRelu as a maximum, which is wrong for a slope above 1.
  if (std::count(leaks.begin(), leaks.end(), leaks[0]) == std::ssize(leaks) && leaks[0] <= 1) {
    return ReplaceWith(patch, node,
                       leaks[0] == 0 ? patch.Float("Relu", {x}) : patch.Float("LeakyRelu", {x}, {{"alpha", leaks[0]}}));
  }
  if (IsCanonicalParametricRelu(node, x)) return Outcome::NoMatch();
  const Value below = patch.Float("Minimum", {x, patch.Scalar("zero", 0)});
  const Value leaked = patch.Float("Mul", {below, patch.Const("slopes", Tensor::Of(slopes.dims, leaks))});
  return ReplaceWith(patch, node, patch.Float("AddV2", {patch.Float("Relu", {x}), leaked}));
}

Outcome RespellLeakyRelu(const Node& node, Patch& patch) {
  if (!node.IsAnyOf({"Add", "AddV2", "Sub", "Maximum", "Minimum", "Select", "SelectV2"})) return Outcome::NoMatch();
  if (node.output().dtype() != DType::kFloat) return Outcome::NoMatch();
  // Every operand depends on x, so x lies on the path through the first ones.
  Value x = FirstVariableInput(node);
  for (int depth = 1; x && depth < kMostDepth; ++depth, x = FirstVariableInput(*x.node)) {
    if (x.node->uses().size() < 2 || x.dtype() != DType::kFloat || x.shape() != node.output().shape()) continue;
    if (const MaybeSlopes slopes = SlopesOf(node.output(), x, kMostDepth)) return RespellFor(node, x, *slopes, patch);
  }
  return Outcome::NoMatch();
}

}  // namespace

absl::StatusOr<bool> CanonicalLeakyRelu(Graph& graph, PassContext& context) {
  return ApplyRule(graph, context, RespellLeakyRelu);
}

}  // namespace quantize::simplify
