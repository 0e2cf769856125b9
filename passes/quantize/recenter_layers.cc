#include "passes/quantize/recenter_layers.h"

#include <algorithm>

#include "passes/pass.h"
#include "passes/samples/runnable.h"
#include "passes/samples/workload.h"
#include "rewriter/ops/ops.h"

namespace quantize {
namespace {

// With fewer samples the means are mostly those samples' own.
constexpr int64_t kLeastSamples = 8;

// All samples go through at once, so the largest tensor limits their number, as does the effort.
int64_t AffordableSamples(const Graph& graph, const Placement& placement, Effort effort) {
  const bool is_best = effort == Effort::kBest;
  double elements = 1;
  for (const Layer& layer : placement.layers) {
    const int64_t outputs = MultiplyAdds(*layer.node) / layer.depth();
    elements = std::max(elements, static_cast<double>(outputs));
  }
  const double by_work = (is_best ? 4e11 : 2e9) / (1 + static_cast<double>(MultiplyAdds(graph)));
  return static_cast<int64_t>(std::min({by_work, (is_best ? 6e7 : 8e6) / elements, is_best ? 512.0 : 128.0}));
}

Value ChannelMeans(Patch& patch, const Layer& layer) {
  const Ints axes = layer.kind == Layer::Kind::kDense ? Ints{0} : Ints{0, 1, 2};
  return patch.Float("Mean", {layer.output(), patch.Indices("axes", axes)});
}

// The layers that run exactly once  and were not trained with their quantizer.
std::vector<Layer> AdjustableLayers(const Graph& graph, std::vector<Layer> layers) {
  std::vector<const Node*> switches = graph.nodes();
  std::erase_if(switches, [](const Node* node) { return !TraitsOf(*node).control_flow; });
  const NodeSet conditional = Descendants(graph, switches);
  const NodeSet runnable = FindRunnable(graph);
  std::erase_if(layers, [&](const Layer& layer) {
    return conditional[*layer.node] || !runnable[*layer.node] || layer.weights.quantizer != nullptr;
  });
  return layers;
}

absl::StatusOr<std::vector<Tensor>> Fetch(Graph& graph, std::vector<Value> values, const Batch& batch,
                                          const RunSettings& run) {
  RETURN_IF_ERROR(run.CheckStop());
  RETURN_IF_ERROR(InferTypes(graph));
  ExecutorOptions options = run.ForExecutor();
  options.fetches = std::move(values);
  ASSIGN_OR_RETURN(const std::unique_ptr<Executor> engine, CreateEngine(graph, options));
  return engine->Run(batch.feeds);
}

Layer TwinIn(const Graph& graph, const Layer& layer) { return *MatchLayer(*graph.Find(layer.node->name())); }

absl::StatusOr<std::vector<Tensor>> FloatMeans(const Graph& source, const std::vector<Layer>& layers,
                                               const Batch& batch, const RunSettings& run) {
  Graph graph = source.Clone();
  std::vector<Value> means;
  for (const Layer& layer : layers) {
    Patch patch(*layer.node);
    means.push_back(ChannelMeans(patch, TwinIn(graph, layer)));
    // Keeps the patch from dropping the node as unused.
    patch.AddControlEdge(*means.back().node, graph.Add({"keep", "NoOp"}));
    RETURN_IF_ERROR(ApplyPatch(graph, std::move(patch)));
  }
  return Fetch(graph, std::move(means), batch, run);
}

}  // namespace

absl::Status RecenterLayers(Fit& fit, const Dataset& data, const FitOptions& options) {
  const Placement placement = PlaceQuantizers(fit.graph, options.placement);
  const std::vector<Layer> layers = AdjustableLayers(fit.graph, placement.layers);
  const int64_t wanted = AffordableSamples(fit.graph, placement, options.effort);
  if (layers.empty() || wanted < kLeastSamples) return absl::OkStatus();
  ASSIGN_OR_RETURN(const Batch batch, ReadBatch(fit.graph, *Subset(data, SpreadIndices(data.size(), wanted)), 0,
                                                std::min(wanted, data.size())));
  if (batch.samples < kLeastSamples) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::vector<Tensor> targets, FloatMeans(fit.graph, layers, batch, options.run));

  // y  =>  y + (target - mean(y)), so that one run finds every correction in turn.
  Graph graph = fit.graph.Clone();
  RETURN_IF_ERROR(InsertFakeQuant(graph, PlaceQuantizers(graph, options.placement), fit.plan).status());
  std::vector<Value> shifts;
  for (size_t i = 0; i < layers.size(); ++i) {
    const Layer layer = TwinIn(graph, layers[i]);
    Patch patch(*layer.node);
    shifts.push_back(patch.Float("Sub", {patch.Const("target", targets[i]), ChannelMeans(patch, layer)}));
    patch.Replace(layer.output(), patch.Float("BiasAdd", {layer.output(), shifts.back()}));
    RETURN_IF_ERROR(ApplyPatch(graph, std::move(patch)));
  }
  ASSIGN_OR_RETURN(const std::vector<Tensor> corrections, Fetch(graph, std::move(shifts), batch, options.run));
  for (size_t i = 0; i < layers.size(); ++i) {
    std::vector<float>& bias = fit.plan.weights[layers[i].node->name()].bias;
    if (bias.empty()) bias = layers[i].Bias();
    std::transform(bias.begin(), bias.end(), corrections[i].floats().begin(), bias.begin(), std::plus<>());
  }
  fit.applied.insert(Refinement::kRecenterLayers);
  return absl::OkStatus();
}

}  // namespace quantize
