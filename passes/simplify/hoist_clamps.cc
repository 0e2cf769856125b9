// Relu(Reshape(BiasAdd(Layer)))  =>  Reshape(Relu(BiasAdd(Layer)))
//
// for any clamp, across nodes that only move or select elements and that nothing else reads. Next to the layer, the
// clamp costs nothing and halves the range that has to be quantized.

#include "passes/simplify/affine.h"
#include "passes/simplify/builders.h"
#include "passes/simplify/passes.h"
#include "passes/simplify/queries.h"

namespace quantize::simplify {
namespace {

Outcome HoistToLayer(const Node& layer, Patch& patch) {
  if (!IsLayer(layer)) return Outcome::NoMatch();
  const Node* next = NextInChain(layer.output());
  const Value sums = next != nullptr && next->Is("BiasAdd") ? next->output() : layer.output();
  std::vector<const Node*> crossed;
  for (next = NextInChain(sums); next != nullptr && !MatchClamp(*next); next = NextInChain(next->output())) {
    const std::optional<Passage> passage = PassageThrough(*next);
    if (!passage || !passage->admits_clamps) return Outcome::NoMatch();
    crossed.push_back(next);
  }
  if (next == nullptr || crossed.empty()) return Outcome::NoMatch();
  // A bound such as [[[6]]] could raise the rank of the layer's result.
  for (int i = 1; i < next->num_inputs(); ++i) {
    if (!ConstantScalar(next->input(i), sums)) return Outcome::NoMatch();
  }
  return ReplaceWith(patch, *next, CloneChainOnto(patch, crossed, CloneOnto(patch, *next, sums)));
}

}  // namespace

absl::StatusOr<bool> HoistClamps(Graph& graph, PassContext& context) { return ApplyRule(graph, context, HoistToLayer); }

}  // namespace quantize::simplify
