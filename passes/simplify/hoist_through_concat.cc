// BatchNorm(ConcatV2(Layer, Layer))  =>  ConcatV2(BiasAdd(Mul(Layer, s0), o0), BiasAdd(Mul(Layer, s1), o1))
// Relu(ConcatV2(Layer, Layer))       =>  ConcatV2(Relu(Layer), Relu(Layer))
//
// for a per-channel affine step or a clamp after a concatenation along the channels, if every part comes from a layer
// or its bias and nothing else reads the parts or the whole. Each layer can then take its share.

#include "passes/simplify/affine.h"
#include "passes/simplify/builders.h"
#include "passes/simplify/passes.h"
#include "passes/simplify/queries.h"
#include "passes/simplify/weights.h"

namespace quantize::simplify {
namespace {

bool IsPrivateLayerResult(Value part) {
  if (!part.node->HasSingleUse() || part.shape().dim(-1) <= 0) return false;
  const Node& layer = part.node->Is("BiasAdd") ? *part.node->input(0).node : *part.node;
  return IsLayer(layer) && layer.HasSingleUse() && IsChannelsLast(layer) && IsConstantWeights(layer.input(1));
}

Value AddShare(Patch& patch, const Affine& affine, Value part, int64_t first_channel) {
  const int64_t channels = part.shape().dim(-1);
  if (affine.scales()) part = patch.Float("Mul", {part, patch.Const("scale", affine.Scales(channels, first_channel))});
  return affine.shifts() ? AddBias(patch, part, affine.Offsets(channels, first_channel)) : part;
}

Outcome HoistToParts(const Node& concat, Patch& patch) {
  const Node* next = concat.Is("ConcatV2") ? concat.output().sole_reader() : nullptr;
  const int rank = concat.output().shape().rank();
  if (next == nullptr || ConstantAxes(concat.inputs().back(), rank) != Ints{rank - 1}) return Outcome::NoMatch();
  const std::optional<AffineStep> step = MatchAffineStep(*next);
  const bool is_per_channel = step && step->extent == AffineStep::Extent::kLastAxis;
  if (!is_per_channel && !(MatchClamp(*next) && next->input(0).node == &concat)) return Outcome::NoMatch();

  patch.MoveTo(*next);
  std::vector<Value> inputs = concat.inputs();
  int64_t first_channel = 0;
  for (int i = 0; i + 1 < concat.num_inputs(); ++i) {
    const Value part = concat.input(i);
    if (!IsPrivateLayerResult(part)) return Outcome::NoMatch();
    inputs[i] = step ? AddShare(patch, step->affine, part, first_channel) : CloneOnto(patch, *next, part);
    first_channel += part.shape().dim(-1);
  }
  return ReplaceWith(patch, *next, patch.CloneWithInputs(concat, std::move(inputs)));
}

}  // namespace

absl::StatusOr<bool> HoistThroughConcat(Graph& graph, PassContext& context) {
  return ApplyRule(graph, context, HoistToParts);
}

}  // namespace quantize::simplify
