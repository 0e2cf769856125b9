// Add(BiasAdd(x, b), c)       =>  Add(Add(x, b), c), if c lacks the channels; the same with BiasAdd outside
// Mul(Mul(Conv2D, c1), c2)    =>  Mul(Conv2D, c1 * c2)
// Maximum(x, Mul(x, c))       =>  Maximum(x, Neg(Mul(x, -c)))
// LeakyRelu(BiasAdd(x, b))    =>  LeakyRelu(Sub(x, -b)), if the sum is an output
// Conv2D(Pad(x))              =>  Conv2D(PadV2(x, 0)), if it pads the batch or the channels
//
// A TensorFlow session first optimizes the graph, and moves constants towards each other. In the first pattern it gives
// the bias to an operand that does not fit it, and fails. In the second it aborts the process if the batch is open.
//
// With oneDNN it also fuses the other three, wrongly: to a LeakyRelu with the first element of `c` for every channel,
// to one node without the output, and to a convolution that pads only height and width.

#include <algorithm>

#include "passes/portable/passes.h"
#include "rewriter/graph/matcher.h"
#include "rewriter/ops/ops.h"

namespace quantize::portable {
namespace {

// The input of a binary op that is constant, or -1.
int ConstantSide(const Node& node) {
  return node.input(1).constant() != nullptr ? 1 : node.input(0).constant() != nullptr ? 0 : -1;
}

bool WidensConstantSum(const Node& sum) {
  if (!sum.IsAnyOf({"Add", "AddV2"}) || ConstantSide(sum) < 0) return false;
  const Shape &a = sum.input(0).shape(), &b = sum.input(1).shape();
  return a.dim(-1) != b.dim(-1);
}

Outcome RespellBias(const Node& node, Patch& patch) {
  if (node.attr<std::string>("data_format", "NHWC") != "NHWC") return Outcome::NoMatch();
  const auto widens = [](const Use& use) { return WidensConstantSum(*use.reader); };
  if (!WidensConstantSum(*node.input(0).node) && std::none_of(node.uses().begin(), node.uses().end(), widens)) {
    return Outcome::NoMatch();
  }
  patch.Replace(node.output(), patch.Typed(node.output().dtype(), "Add", node.inputs()));
  return Outcome::Rewritten();
}

Outcome JoinFactors(const Node& outer, Patch& patch) {
  const int outer_side = ConstantSide(outer);
  if (outer_side < 0) return Outcome::NoMatch();
  const Node& inner = *outer.input(1 - outer_side).node;
  const int inner_side = inner.Is("Mul") && inner.output().sole_reader() == &outer ? ConstantSide(inner) : -1;
  if (inner_side < 0 || !inner.input(1 - inner_side).node->Is("Conv2D")) return Outcome::NoMatch();
  const std::array factors = {*inner.input(inner_side).constant(), *outer.input(outer_side).constant()};
  const absl::StatusOr<std::vector<Tensor>> product = Evaluate(outer, factors);
  if (!product.ok()) return Outcome::NoMatch();
  patch.Replace(outer.output(),
                patch.CloneWithInputs(outer, {inner.input(1 - inner_side), patch.Const("factor", product->front())}));
  return Outcome::Rewritten();
}

Tensor Negated(const Tensor& constant) {
  std::vector<float> values = constant.ToFloats();
  for (float& value : values) value = -value;
  return Tensor::Of(constant.dims(), values).CastTo(constant.dtype());
}

Outcome HideSlopes(const Node& maximum, Patch& patch) {
  Value x;
  const Tensor* slopes = nullptr;
  const Pattern prelu = m::Commutative({"Maximum"}, m::Any(&x), m::Mul(m::Same(&x), m::Const(&slopes)));
  if (!prelu.Matches(maximum) || slopes->dtype() != DType::kFloat) return Outcome::NoMatch();
  const Value scaled = patch.Float("Neg", {patch.Float("Mul", {x, patch.Const("slopes", Negated(*slopes))})});
  patch.Replace(maximum.output(), patch.CloneWithInputs(maximum, {x, scaled}));
  return Outcome::Rewritten();
}

Outcome KeepFetchedSum(const Node& activation, Patch& patch) {
  const Value sum = activation.input(0);
  const Tensor* bias = sum.node->Is("BiasAdd") ? sum.node->input(1).constant() : nullptr;
  if (bias == nullptr || bias->dtype() != DType::kFloat || !sum.node->is_graph_output() ||
      sum.node->attr<std::string>("data_format", "NHWC") != "NHWC") {
    return Outcome::NoMatch();
  }
  patch.MoveTo(*sum.node);
  patch.Replace(sum, patch.Float("Sub", {sum.node->input(0), patch.Const("bias", Negated(*bias))}));
  return Outcome::Rewritten();
}

Outcome KeepPadding(const Node& pad, Patch& patch) {
  const Tensor* paddings = pad.input(1).constant();
  const auto is_convolution = [](const Use& use) { return use.reader->Is("Conv2D"); };
  if (paddings == nullptr || paddings->size() != 8 || std::ranges::none_of(pad.uses(), is_convolution)) {
    return Outcome::NoMatch();
  }
  const Ints sides = paddings->ToInts();
  if (sides[0] == 0 && sides[1] == 0 && sides[6] == 0 && sides[7] == 0) return Outcome::NoMatch();
  const Value zero = patch.Const("zero", Tensor(pad.output().dtype(), {}));
  patch.Replace(pad.output(), patch.Add("PadV2", {pad.input(0), pad.input(1), zero}, pad.attrs()));
  return Outcome::Rewritten();
}

}  // namespace

absl::StatusOr<bool> AvoidOptimizerFaults(Graph& graph, PassContext& context) {
  return ApplyRule(graph, context, [](const Node& node, Patch& patch) {
    if (node.Is("BiasAdd")) return RespellBias(node, patch);
    if (node.Is("Mul")) return JoinFactors(node, patch);
    if (node.Is("Maximum")) return HideSlopes(node, patch);
    if (node.Is("LeakyRelu")) return KeepFetchedSum(node, patch);
    return node.Is("Pad") ? KeepPadding(node, patch) : Outcome::NoMatch();
  });
}

}  // namespace quantize::portable
