// Relu(Mean(Square(d)) - Square(Mean(d))), where d = x - Mean(x)  =>  Mean(SquaredDifference(x, Mean(x)))
//
// The first is how recent versions of tf.nn.moments spell a variance. Its second term is the rounding error of the
// mean, squared, and costs another pass over the tensor.

#include "passes/simplify/builders.h"
#include "passes/simplify/passes.h"
#include "rewriter/graph/matcher.h"

namespace quantize::simplify {
namespace {

Pattern MeanOf(const Pattern& operand, const Pattern& axes) {
  return m::Op({"Mean"}, {operand, axes}).Where([](Value mean) { return mean.node->attr<bool>("keep_dims", false); });
}

Outcome RespellVariance(const Node& node, Patch& patch) {
  if (!node.Is("Relu") || node.output().dtype() != DType::kFloat) return Outcome::NoMatch();
  Value x, axes, mean, deviation;
  const Node* mean_square = nullptr;
  const Pattern centered = m::Op({"Sub"}, {m::Any(&x), MeanOf(m::Same(&x), m::Any(&axes)).Bind(&mean)});
  const Pattern spread = MeanOf(m::Op({"Square"}, {centered.Bind(&deviation)}), m::Same(&axes)).Bind(&mean_square);
  const Pattern correction = m::Op({"Square"}, {MeanOf(m::Same(&deviation), m::Same(&axes))});
  if (!m::Op({"Sub"}, {spread, correction}).Matches(node.input(0))) return Outcome::NoMatch();

  const Value squares = patch.Float("SquaredDifference", {x, mean});
  return ReplaceWith(patch, node, patch.Add("Mean", {squares, axes}, mean_square->attrs()));
}

}  // namespace

absl::StatusOr<bool> CanonicalVariance(Graph& graph, PassContext& context) {
  return ApplyRule(graph, context, RespellVariance);
}

}  // namespace quantize::simplify
