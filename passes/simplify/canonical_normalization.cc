// x * (r * gamma) + (beta - mean * (r * gamma))  =>  (x - mean) * r * gamma + beta
//
// This is how tf.nn.batch_normalization spells layer and instance norm, where `mean` and the reciprocal deviation `r`
// are computed at run time. Afterwards gamma and beta are an affine step that the next layer can absorb, and the
// statistics are no longer broadcast into tensors of their own.

#include "passes/simplify/builders.h"
#include "passes/simplify/passes.h"
#include "rewriter/graph/matcher.h"

namespace quantize::simplify {
namespace {

Outcome RespellNormalization(const Node& node, Patch& patch) {
  if (!node.IsAnyOf({"Add", "AddV2"}) || node.output().dtype() != DType::kFloat) return Outcome::NoMatch();
  Value x, mean, reciprocal, gamma, beta, factor;
  const Pattern scale = m::Mul(m::Op({"Rsqrt"}).Bind(&reciprocal), m::Const().Bind(&gamma)).Bind(&factor);
  const Pattern scaled = m::Mul(scale, m::Any(&x)).SingleUse();
  const Pattern offset = m::Op({"Sub"}, {m::Const().Bind(&beta), m::Mul(m::Same(&factor), m::Any(&mean))}).SingleUse();
  if (!m::Add(scaled, offset).Matches(node)) return Outcome::NoMatch();

  const Value normalized = patch.Float("Mul", {patch.Float("Sub", {x, mean}), reciprocal});
  return ReplaceWith(patch, node, patch.Float("AddV2", {patch.Float("Mul", {normalized, gamma}), beta}));
}

}  // namespace

absl::StatusOr<bool> CanonicalNormalization(Graph& graph, PassContext& context) {
  return ApplyRule(graph, context, RespellNormalization);
}

}  // namespace quantize::simplify
