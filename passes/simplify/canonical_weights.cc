// Layer(x, Transpose(FakeQuant(W)))  =>  Layer(x, FakeQuant(W'))
//
// for any chain of reshapes, transposes, slices, reversals and zero padding, with or without the FakeQuant node. Every
// weight keeps its rounded value and its grid, so each output channel must come to hold weights of one grid only.

#include "passes/simplify/passes.h"
#include "passes/simplify/queries.h"
#include "passes/simplify/weights.h"

namespace quantize::simplify {
namespace {

bool IsCanonical(Value weights) {
  if (weights.constant() != nullptr) return true;
  return IsFakeQuant(weights.node->Is("Reshape") ? *weights.node->input(0).node : *weights.node);
}

Outcome StoreAsRead(const Node& layer, Patch& patch) {
  if (!IsLayer(layer) || layer.attr<bool>("transpose_b")) return Outcome::NoMatch();
  if (!IsConstantWeights(layer.input(1)) || IsCanonical(layer.input(1))) return Outcome::NoMatch();
  const absl::StatusOr<Weights> weights = ReadWeights(layer);
  if (!weights.ok()) return Outcome::Decline(std::string(weights.status().message()));
  patch.SetInput(layer, 1, AddWeights(patch, *weights));
  return Outcome::Rewritten();
}

}  // namespace

absl::StatusOr<bool> CanonicalWeights(Graph& graph, PassContext& context) {
  return ApplyRule(graph, context, StoreAsRead);
}

}  // namespace quantize::simplify
