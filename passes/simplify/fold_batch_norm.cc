// BatchNorm(Layer(x, W), gamma, beta, mean, variance)  =>  BiasAdd(Layer(x, W * s), beta - mean * s)
//
// where s = gamma / sqrt(variance + epsilon) for each output channel. Any chain of affine steps (affine.h) folds the
// same way, also across nodes that only move or pool elements, provided that nothing else reads the values in between.
//
// Weights behind a learned FakeQuant node keep their codes: the rounded weights and each channel's grid are scaled
// together, and a negative scale mirrors the grid. Scales that cancel leave the weights untouched.

#include <algorithm>
#include <cmath>

#include "passes/simplify/affine.h"
#include "passes/simplify/builders.h"
#include "passes/simplify/passes.h"
#include "passes/simplify/queries.h"
#include "passes/simplify/weights.h"

namespace quantize::simplify {
namespace {

// The affine steps that follow a layer.
struct Tail {
  Affine affine;
  const Node* last_step = nullptr;
  // The nodes that they cross on their way to the layer.
  std::vector<const Node*> crossed;
};

Tail TailOf(const Node& layer) {
  Tail tail;
  Passage passage{.channels = layer.output().shape().dim(-1)};
  size_t crossed_count = 0;
  Value value = layer.output();
  while (const Node* next = value.sole_reader()) {
    if (const std::optional<AffineStep> step = MatchAffineStep(*next)) {
      if (step->input != value || !passage.Admits(step->affine)) break;
      tail.affine = tail.affine.Then(step->affine);
      tail.last_step = next;
      crossed_count = tail.crossed.size();
    } else {
      const std::optional<Passage> through = PassageThrough(*next);
      if (!through || next->input(0) != value) break;
      passage = passage.And(*through);
      tail.crossed.push_back(next);
    }
    value = next->output();
  }
  tail.crossed.resize(crossed_count);
  return tail;
}

// Returns the factor for the channel's weights.
double ScaleGrid(Grid& grid, double factor) {
  // Below this, the reciprocal that FakeQuant takes of a step could overflow.
  constexpr double kLeastStep = 1e-30;
  const double step = grid.scale * std::abs(factor);
  if (step < kLeastStep) return 0;
  grid.scale = static_cast<float>(step);
  if (factor < 0) grid.zero_point = grid.min_code + grid.max_code - grid.zero_point;
  return factor;
}

Weights Scaled(Weights weights, const Affine& affine) {
  std::vector<double> factors(weights.channels);
  for (int64_t c = 0; c < weights.channels; ++c) {
    factors[c] = weights.grids.empty() ? affine.scale(c) : ScaleGrid(weights.grids[c], affine.scale(c));
  }
  weights.values = weights.values.Clone();
  const std::span<float> values = weights.values.mutable_floats();
  for (size_t row = 0; row < values.size(); row += factors.size()) {
    for (size_t c = 0; c < factors.size(); ++c) values[row + c] = static_cast<float>(values[row + c] * factors[c]);
  }
  return weights;
}

// Says why a BatchNorm node that reads `value` is not part of the tail.
Outcome ExplainRemainingNorm(Value value) {
  for (const Node* norm : value.readers()) {
    if (!IsBatchNorm(*norm) || norm->input(0) != value) continue;
    if (!IsChannelsLast(*norm) || !IsChannelsLast(*value.node))
      return Outcome::Decline("it is NCHW; run to_nhwc first");
    if (value.sole_reader() == nullptr) return Outcome::Decline("the unnormalized output is also read or fetched");
    if (norm->op().starts_with("Fused") && norm->attr<bool>("is_training", true)) {
      return Outcome::Decline("its BatchNorm normalizes with batch statistics");
    }
    return Outcome::Decline("the parameters of its BatchNorm are not finite constants, or its statistics are read");
  }
  return Outcome::NoMatch();
}

Outcome FoldTail(const Node& layer, Patch& patch) {
  const int64_t channels = layer.output().shape().dim(-1);
  if (!IsLayer(layer) || channels <= 0) return Outcome::NoMatch();
  const Tail tail = IsChannelsLast(layer) ? TailOf(layer) : Tail();
  if (tail.last_step == nullptr) return ExplainRemainingNorm(layer.output());
  if (tail.last_step->Is("BiasAdd") && tail.last_step->input(0).node == &layer) {
    return ExplainRemainingNorm(tail.last_step->output());
  }

  Value result = layer.output();
  if (tail.affine.scales()) {
    if (layer.Is("MatMul") && !IsConstantWeights(layer.input(1))) return Outcome::NoMatch();
    if (layer.attr<bool>("transpose_b"))
      return Outcome::Decline("its weights are transposed; run canonical_matmul first");
    const absl::StatusOr<Weights> weights = ReadWeights(layer);
    if (!weights.ok()) return Outcome::Decline(std::string(weights.status().message()));
    result = patch.CloneWithInputs(layer, {layer.input(0), AddWeights(patch, Scaled(*weights, tail.affine))});
  }
  if (tail.affine.shifts()) result = AddBias(patch, result, tail.affine.Offsets(channels));
  return ReplaceWith(patch, *tail.last_step, CloneChainOnto(patch, tail.crossed, result));
}

}  // namespace

absl::StatusOr<bool> FoldBatchNorm(Graph& graph, PassContext& context) { return ApplyRule(graph, context, FoldTail); }

}  // namespace quantize::simplify
