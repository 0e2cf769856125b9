// BatchNorm(x), Add(x, c), (x - mean) / deviation, ...  =>  BiasAdd(Mul(x, s), o)
//
// for a chain of affine steps along the last axis that no layer has taken. Either node is left out if it does nothing.
// A scalar step joins a chain but does not start one, since it may be the end of an activation.

#include "passes/simplify/affine.h"
#include "passes/simplify/builders.h"
#include "passes/simplify/passes.h"

namespace quantize::simplify {
namespace {

bool IsCanonicalChain(const std::vector<const Node*>& chain) {
  const Tensor* scales = chain.front()->Is("Mul") ? chain.front()->input(1).constant() : nullptr;
  const size_t products = scales != nullptr && scales->rank() == 1 ? 1 : 0;
  return chain.size() == products || (chain.size() == products + 1 && chain.back()->Is("BiasAdd"));
}

Outcome RespellAffine(const Node& node, Patch& patch) {
  const std::optional<AffineStep> first = MatchAffineStep(node);
  // BiasAdd needs two axes.
  if (!first || first->extent != AffineStep::Extent::kLastAxis || first->input.shape().rank() == 1) {
    return Outcome::NoMatch();
  }
  Affine affine = first->affine;
  std::vector<const Node*> chain = {&node};
  while (const Node* next = chain.back()->output().sole_reader()) {
    const std::optional<AffineStep> step = MatchAffineStep(*next);
    if (!step || step->input.node != chain.back() || step->extent == AffineStep::Extent::kSeveralAxes) break;
    affine = affine.Then(step->affine);
    chain.push_back(next);
  }
  if (IsCanonicalChain(chain)) return Outcome::NoMatch();

  patch.MoveTo(*chain.back());
  Value result = first->input;
  if (affine.scales()) result = patch.Float("Mul", {result, patch.Const("scale", affine.Scales(affine.period()))});
  if (affine.shifts()) result = AddBias(patch, result, affine.Offsets(affine.period()));
  return ReplaceWith(patch, *chain.back(), result);
}

}  // namespace

absl::StatusOr<bool> CanonicalAffine(Graph& graph, PassContext& context) {
  return ApplyRule(graph, context, RespellAffine);
}

}  // namespace quantize::simplify
