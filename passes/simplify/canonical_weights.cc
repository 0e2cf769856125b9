// Layer(x, Transpose(FakeQuant(W)))  =>  Layer(x, FakeQuant(W'))
//
// for any chain of reshapes, transposes, slices, reversals and zero padding, with or without the FakeQuant node. Every
// weight keeps its rounded value and its grid, so each output channel must come to hold weights of one grid only.
//
// Layer(x, FakeQuant(W) / s)  =>  Layer(x, FakeQuant(W)) * (1 / s)
//
// where s has an element for each output channel. Training with per-tensor weights undoes a folded BatchNorm this way.

#include <algorithm>

#include "passes/simplify/builders.h"
#include "passes/simplify/passes.h"
#include "passes/simplify/queries.h"
#include "passes/simplify/weights.h"

namespace quantize::simplify {
namespace {

bool IsCanonical(Value weights) {
  if (weights.constant() != nullptr) return true;
  return IsFakeQuant(weights.node->Is("Reshape") ? *weights.node->input(0).node : *weights.node);
}

Outcome MoveDivisorBehind(const Node& layer, Patch& patch) {
  const Node& division = *layer.input(1).node;
  const Tensor* divisor = division.input(1).constant();
  const Dims& dims = division.input(0).shape().dims();
  if (divisor == nullptr || dims.size() < 2 || !IsConstantWeights(division.input(0)) || !IsChannelsLast(layer)) {
    return Outcome::NoMatch();
  }
  const Dims per_channel = layer.Is("DepthwiseConv2dNative") ? Dims(dims.end() - 2, dims.end())
                           : layer.attr<bool>("transpose_b") ? Dims{dims[0], 1}
                                                             : Dims{dims.back()};
  if (divisor->dims() != per_channel) return Outcome::NoMatch();
  std::vector<float> factors = divisor->ToFloats();
  std::transform(factors.begin(), factors.end(), factors.begin(), [](float value) { return 1 / value; });
  const Value product = patch.CloneWithInputs(layer, {layer.input(0), division.input(0)});
  return ReplaceWith(patch, layer, patch.Float("Mul", {product, patch.Const("factors", Tensor::Vector(factors))}));
}

Outcome StoreAsRead(const Node& layer, Patch& patch) {
  if (IsLayer(layer) && layer.input(1).node->Is("RealDiv")) return MoveDivisorBehind(layer, patch);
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
