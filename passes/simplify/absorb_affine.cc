// Layer(x * s + o, W)  =>  BiasAdd(Layer(x, s * W), o . W)
//
// for affine steps that only this layer reads, also across nodes that only move or pool elements. An offset is
// absorbed only if the layer does not pad, since a padded zero does not stand for x = 0. These steps stay:
//  - the bias of the layer before;
//  - a scalar step at the end of an activation such as hard-swish, which must remain recognizable;
//  - the normalization of the input, which makes the first quantizer's range fit all channels;
//  - any step before weights with a learned grid, which a scale per input channel would leave.

#include "passes/simplify/affine.h"
#include "passes/simplify/builders.h"
#include "passes/simplify/passes.h"
#include "passes/simplify/queries.h"
#include "passes/simplify/weights.h"
#include "rewriter/graph/traversal.h"
#include "rewriter/ops/ops.h"
#include "rewriter/ops/window.h"

namespace quantize::simplify {
namespace {

// The affine steps that lead to a layer.
struct Head {
  Affine affine;
  // What the first of them reads; null if there is none.
  Value source;
  // The nodes between the source and the layer that are not affine steps, in the order they apply.
  std::vector<const Node*> crossed;
  // Why the step before the source stays.
  std::string obstacle;
};

bool Pads(const Node& layer) {
  if (layer.Is("MatMul")) return false;
  const absl::StatusOr<Window> window = Window::Parse(layer);
  const Shape& filter = layer.input(1).shape();
  if (!window.ok() || window->padding == Padding::kExplicit) return true;
  return window->padding == Padding::kSame && (filter.dim(0) != 1 || filter.dim(1) != 1);
}

std::string ObstacleTo(const AffineStep& step, const Node& layer, const NodeSet& after_layers) {
  const bool is_scalar = step.extent == AffineStep::Extent::kScalar;
  if (!after_layers[*step.input.node] && (step.affine.shifts() || !is_scalar)) {
    return "the step before it normalizes the input";
  }
  if (is_scalar && after_layers[*step.input.node] && TraitsOf(*step.input.node).role == QuantRole::kElementwise) {
    return "the step before it belongs to an activation";
  }
  if (step.affine.shifts() && Pads(layer)) return "it pads, so the offset before it cannot move into its bias";
  return "";
}

Head HeadOf(const Node& layer, const NodeSet& after_layers) {
  Head head;
  Passage passage{.channels = layer.input(1).shape().dim(-2)};
  std::vector<const Node*> crossed;
  size_t crossed_count = 0;
  for (Value value = layer.input(0); value.port == 0 && value.node->HasSingleUse();) {
    if (const std::optional<AffineStep> step = MatchAffineStep(*value.node)) {
      if (IsLayer(*step->input.node) || !passage.Admits(step->affine)) break;
      head.obstacle = ObstacleTo(*step, layer, after_layers);
      if (!head.obstacle.empty()) break;
      head.affine = step->affine.Then(head.affine);
      head.source = value = step->input;
      crossed_count = crossed.size();
    } else {
      const std::optional<Passage> through = PassageThrough(*value.node);
      if (!through) break;
      passage = passage.And(*through);
      crossed.push_back(value.node);
      value = value.node->input(0);
    }
  }
  head.crossed.assign(crossed.rend() - crossed_count, crossed.rend());
  return head;
}

// Scales the weights by input channel, and returns the bias that the offsets amount to.
Tensor Absorb(const Affine& affine, Weights& weights) {
  weights.values = weights.values.Clone();
  const std::span<float> values = weights.values.mutable_floats();
  const int64_t row_size = weights.values.dim(-1);
  std::vector<double> bias(weights.channels);
  for (int64_t row = 0; row * row_size < std::ssize(values); ++row) {
    const double scale = affine.scale(row);
    const double offset = affine.offset(row);
    const int64_t first_channel = row * row_size % weights.channels;
    for (int64_t column = 0; column < row_size; ++column) {
      float& weight = values[row * row_size + column];
      bias[first_channel + column] += offset * weight;
      weight = static_cast<float>(weight * scale);
    }
  }
  return Tensor::Vector(bias).CastTo(DType::kFloat);
}

Outcome AbsorbHead(const Node& layer, const NodeSet& after_layers, Patch& patch) {
  if (!IsLayer(layer) || !IsChannelsLast(layer) || !IsConstantWeights(layer.input(1))) return Outcome::NoMatch();
  const int64_t depth = layer.input(1).shape().dim(-2);
  if (layer.attr<bool>("transpose_a") || layer.attr<bool>("transpose_b") || depth <= 0) return Outcome::NoMatch();
  if (!Compatible(layer.input(0).shape().dim(-1), depth)) return Outcome::NoMatch();
  Head head = HeadOf(layer, after_layers);
  if (!head.source) return Outcome::Decline(std::move(head.obstacle));
  absl::StatusOr<Weights> weights = ReadWeights(layer);
  if (!weights.ok()) return Outcome::Decline(std::string(weights.status().message()));
  if (!weights->grids.empty()) return Outcome::Decline("its weights have a learned grid");

  Tensor bias = Absorb(head.affine, *weights);
  const Value x = CloneChainOnto(patch, head.crossed, head.source);
  const Value product = patch.CloneWithInputs(layer, {x, AddWeights(patch, *weights)});
  return ReplaceWith(patch, layer, head.affine.shifts() ? AddBias(patch, product, std::move(bias)) : product);
}

}  // namespace

absl::StatusOr<bool> AbsorbAffine(Graph& graph, PassContext& context) {
  std::vector<const Node*> layers = graph.nodes();
  std::erase_if(layers, [](const Node* node) { return !IsLayer(*node); });
  const NodeSet after_layers = Descendants(graph, layers);
  return ApplyRule(graph, context,
                   [&](const Node& node, Patch& patch) { return AbsorbHead(node, after_layers, patch); });
}

}  // namespace quantize::simplify
