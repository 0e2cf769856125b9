#include "passes/quantize/ranges_without_data.h"

#include <algorithm>

#include "passes/pass.h"
#include "passes/quantize/calibrate.h"
#include "passes/samples/synthetic.h"
#include "rewriter/graph/traversal.h"

namespace quantize {
namespace {

constexpr int64_t kSamples = 32;
// Real data has heavier tails than noise.
constexpr float kMargin = 1.5f;
constexpr int kMostLayersBehindAnchor = 1;
constexpr int kUnanchored = 1 << 20;

// One sample's pixels stand in for a batch, so there must be several.
bool CanNormalize(Value value, const Moments& moments) {
  const Shape& shape = value.shape();
  const int64_t pixels = NumElements({shape.dim(1), shape.dim(2)});
  return shape.rank() == 4 && shape.dim(3) == static_cast<int64_t>(moments.mean.size()) && (pixels < 0 || pixels >= 4);
}

Value Normalize(Patch& patch, Value value, const Moments& moments) {
  const Value none = patch.Const("none", Tensor(DType::kFloat, {0}));
  return patch.Float("FusedBatchNorm",
                     {value, patch.Const("deviation", Tensor::Vector(moments.deviation)),
                      patch.Const("mean", Tensor::Vector(moments.mean)), none, none},
                     {{"is_training", true}, {"epsilon", 1e-20f}});
}

// How many layers lie between each node and the nearest BatchNorms. Noise tells little of what a layer makes of a
// real input, so an input anchors only what comes before any layer.
NodeMap<int> LayersBehindAnchor(const Graph& graph, const NodeSet& normalized, const Ranges& input_ranges) {
  NodeMap<int> distance(graph);
  for (const Node* input : graph.inputs()) {
    const bool is_known = input_ranges.contains(input->name()) || input->output().dtype() == DType::kUint8;
    distance[*input] = is_known ? kMostLayersBehindAnchor : kUnanchored;
  }
  for (const Node* node : TopologicalOrder(graph)) {
    if (normalized[*node] || node->Is("Shape")) continue;
    for (const Value input : node->inputs()) distance[*node] = std::max(distance[*node], distance[*input.node]);
    // Normalizing each sample alone leaves no variation from sample to sample, which is all that a global pool keeps.
    const Shape& shape = node->output().shape();
    const bool is_pooled = node->Is("Mean") || (node->Is("AvgPool") && shape.dim(1) == 1 && shape.dim(2) == 1);
    if (is_pooled || node->Is("Merge")) distance[*node] = kUnanchored;
    if (MatchLayer(*node).ok()) ++distance[*node];
  }
  return distance;
}

}  // namespace

absl::StatusOr<ActivationRanges> RangesWithoutData(const Graph& graph, const PlacementOptions& options,
                                                   const BatchNormMoments& moments, const Ranges& input_ranges,
                                                   const RunSettings& settings) {
  Graph steered = graph.Clone();
  Placement placement = PlaceQuantizers(steered, options);
  NodeSet normalized(steered);
  const NodeSet follows_layer = AfterLayers(steered, placement);
  for (const auto& [name, wanted] : moments) {
    const Node* node = steered.Find(name);
    if (node != nullptr && CanNormalize(node->output(), wanted)) normalized[*node] = true;
  }
  const NodeMap<int> distance = LayersBehindAnchor(steered, normalized, input_ranges);
  std::erase_if(placement.sites,
                [&](const Site& site) { return distance[*site.value.node] > kMostLayersBehindAnchor; });

  std::map<std::string, Range> limits;
  for (const Site& site : placement.sites) {
    if (follows_layer[*site.value.node]) limits[site.value.name()] = Describe(site.value).clamp.Union({});
  }
  for (const Node* node : steered.nodes()) {
    if (!normalized[*node]) continue;
    Patch patch(*node);
    const Value result = Normalize(patch, node->output(), moments.at(node->name()));
    patch.Replace(node->output(), result);
    RETURN_IF_ERROR(ApplyPatch(steered, std::move(patch)));
    steered.Rename(*result.node, node->name());
    for (Site& site : placement.sites) {
      if (site.value == node->output()) site.value = result;
    }
  }
  ASSIGN_OR_RETURN(const std::unique_ptr<Dataset> noise, SyntheticDataset(steered, kSamples, input_ranges));
  ASSIGN_OR_RETURN(const Calibration calibration, Calibrate(steered, placement, *noise, {.run = settings}));

  ActivationRanges ranges;
  for (const auto& [name, statistics] : calibration.tensors) {
    Range& range = ranges[name].whole = statistics.Observed();
    if (const auto limit = limits.find(name); limit != limits.end())
      range = Range{kMargin * range.min, kMargin * range.max}.ClampedTo(limit->second);
  }
  return ranges;
}

}  // namespace quantize
