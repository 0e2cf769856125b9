#include "passes/quantize/oversample_inputs.h"

#include <algorithm>

#include "passes/pass.h"
#include "passes/samples/workload.h"
#include "rewriter/graph/traversal.h"
#include "rewriter/ops/ops.h"

namespace quantize {
namespace {

// The copies may add this share to the whole graph, or an amount that is negligible anyway.
constexpr double kShare = 0.1;
constexpr double kNegligibleMultiplyAdds = 2e6;
constexpr double kNegligibleWeights = 8192;

struct Cost {
  double multiply_adds = 0;
  double weights = 0;
};

Cost CostOf(const std::vector<Layer>& layers) {
  Cost cost;
  for (const Layer& layer : layers) {
    cost.multiply_adds += static_cast<double>(MultiplyAdds(*layer.node));
    cost.weights += static_cast<double>(layer.weights.stored->size());
  }
  return cost;
}

int AffordableCopies(const Cost& readers, const Cost& total) {
  for (const int copies : {4, 2}) {
    if ((copies - 1) * readers.multiply_adds <= std::max(kShare * total.multiply_adds, kNegligibleMultiplyAdds) &&
        (copies - 1) * readers.weights <= std::max(kShare * total.weights, kNegligibleWeights)) {
      return copies;
    }
  }
  return 1;
}

// Empty unless only plain convolutions and dense layers read the site, perhaps through padding.
std::vector<Layer> ReadingLayers(const Site& site) {
  std::vector<Layer> layers;
  for (const Use& use : site.integer_uses) {
    const Node* reader = use.reader->Is("Pad") ? use.reader->output().sole_reader() : use.reader;
    const absl::StatusOr<Layer> layer = reader != nullptr ? MatchLayer(*reader) : absl::NotFoundError("");
    if (!layer.ok() || layer->kind == Layer::Kind::kDepthwise || layer->weights.quantizer != nullptr ||
        layer->weights.is_shared || layer->input_channels() != site.value.shape().dim(-1)) {
      return {};
    }
    layers.push_back(*layer);
  }
  return layers;
}

Tensor RepeatInputChannels(const Tensor& weights, int copies) {
  Dims dims = weights.dims();
  const int64_t block = weights.dim(-2) * weights.dim(-1);
  dims[dims.size() - 2] *= copies;
  Tensor repeated = Tensor::Uninitialized(DType::kFloat, dims);
  for (int64_t i = 0; i < repeated.size(); ++i) {
    repeated.mutable_floats()[i] =
        weights.floats()[i / (block * copies) * block + i % block] / static_cast<float>(copies);
  }
  return repeated;
}

absl::Status Oversample(Fit& fit, const Site& site, const std::vector<Layer>& layers, int copies) {
  const Range observed = fit.plan.ranges.at(site.value.name());
  const Range range = RangeOnGrid(observed);
  std::vector<float> offsets;
  for (int copy = 0; copy < copies; ++copy) {
    const float fraction = (static_cast<float>(copy) + 0.5f) / static_cast<float>(copies) - 0.5f;
    offsets.insert(offsets.end(), site.value.shape().dim(-1), fraction * (range.max - range.min) / 255);
  }
  Patch patch(*site.value.node);
  std::vector<Value> parts(copies, site.value);
  parts.push_back(patch.Const("axis", Tensor::Scalar<int32_t>(layers[0].kind == Layer::Kind::kDense ? 1 : 3)));
  const Value repeated = patch.Float("ConcatV2", parts, {{"N", int64_t{copies}}, {"Tidx", DType::kInt32}});
  const Value staggered = patch.Float("Add", {repeated, patch.Const("stagger", Tensor::Vector(offsets))});
  for (const Use& use : site.integer_uses) patch.SetInput(*use.reader, use.index, staggered);
  for (const Layer& layer : layers) {
    patch.MoveTo(*layer.node);
    patch.SetInput(*layer.node, 1, patch.Const("weights", RepeatInputChannels(*layer.weights.stored, copies)));
    const auto fitted = fit.plan.weights.find(layer.node->name());
    if (fitted == fit.plan.weights.end() || fitted->second.ranges.empty()) continue;
    fitted->second.weights = RepeatInputChannels(fitted->second.weights, copies);
    for (Range& bounds : fitted->second.ranges)
      bounds = {bounds.min / static_cast<float>(copies), bounds.max / static_cast<float>(copies)};
  }
  RETURN_IF_ERROR(ApplyPatch(fit.graph, std::move(patch)));
  fit.plan.ranges[staggered.name()] = observed;
  return absl::OkStatus();
}

}  // namespace

absl::Status OversampleInputs(Fit& fit, const PlacementOptions& options) {
  const Placement placement = PlaceQuantizers(fit.graph, options);
  const NodeSet after_a_layer = AfterLayers(fit.graph, placement);
  const Cost total = CostOf(placement.layers);

  for (const Site& site : placement.sites) {
    if (!site.is_from_float() || after_a_layer[*site.value.node] || !fit.plan.ranges.contains(site.value.name()))
      continue;
    const std::vector<Layer> layers = ReadingLayers(site);
    const int copies = layers.empty() ? 1 : AffordableCopies(CostOf(layers), total);
    if (copies == 1) continue;
    RETURN_IF_ERROR(Oversample(fit, site, layers, copies));
    fit.applied.insert(Refinement::kOversampleInputs);
  }
  return InferTypes(fit.graph);
}

}  // namespace quantize
