// Add(BiasAdd(x, b), c)       =>  Add(Add(x, b), c), if c lacks the channels; the same with BiasAdd outside
// Mul(Mul(Conv2D, c1), c2)    =>  Mul(Conv2D, c1 * c2)
//
// A TensorFlow session first optimizes the graph, and moves constants towards each other. In the first pattern it gives
// the bias to an operand that does not fit it, and fails. In the second it aborts the process if the batch is open.

#include <algorithm>

#include "passes/portable/passes.h"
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

}  // namespace

absl::StatusOr<bool> AvoidOptimizerFaults(Graph& graph, PassContext& context) {
  return ApplyRule(graph, context, [](const Node& node, Patch& patch) {
    return node.Is("BiasAdd") ? RespellBias(node, patch)
           : node.Is("Mul")   ? JoinFactors(node, patch)
                              : Outcome::NoMatch();
  });
}

}  // namespace quantize::portable
