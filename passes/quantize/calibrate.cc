#include "passes/quantize/calibrate.h"

#include "passes/samples/runnable.h"

namespace quantize {
namespace {

// Returns false for a tensor that is not finite.
using Sink = std::function<bool(const Tensor&)>;

class Watcher {
 public:
  explicit Watcher(const Graph& graph) : graph_(graph), runnable_(FindRunnable(graph)) {}

  void Watch(Value value, Sink sink) {
    if (!runnable_[*value.node]) return;
    const auto [entry, is_new] = index_.emplace(value.name(), values_.size());
    if (is_new) {
      values_.push_back(value);
      sinks_.emplace_back();
    }
    sinks_[entry->second].push_back(std::move(sink));
  }

  absl::Status Run(const Dataset& data, const RunSettings& settings, absl::string_view task) {
    if (values_.empty()) return absl::OkStatus();
    ExecutorOptions options = settings.ForExecutor();
    options.watched = values_;
    // Nothing needs fetching, but an empty list would mean the graph's outputs.
    options.fetches = {graph_.inputs().front()->output()};
    ASSIGN_OR_RETURN(const std::unique_ptr<Executor> engine, CreateEngine(graph_, options));
    return ForEachBatch(graph_, data, settings, task, [&](const Batch& batch, int64_t first) -> absl::Status {
      Value broken;
      const auto observe = [&](int index, const Tensor& tensor) {
        for (const Sink& sink : sinks_[index]) {
          if (!sink(batch.Trim(tensor)) && !broken) broken = values_[index];
        }
      };
      const std::string sample = absl::StrCat("calibration sample ", SourceIndex(data, first));
      RETURN_IF_ERROR(At(sample, engine->Run(batch.feeds, observe).status()));
      if (!broken) return absl::OkStatus();
      return InvalidArgument("%s makes the tensor '%s' NaN or infinite; remove the sample, or check its preprocessing",
                             sample, broken.name());
    });
  }

 private:
  const Graph& graph_;
  const NodeSet runnable_;
  std::map<std::string, size_t> index_;
  std::vector<Value> values_;
  std::vector<std::vector<Sink>> sinks_;
};

Sink Collect(auto& collector) {
  return [&collector](const Tensor& tensor) {
    collector.Add(tensor);
    return true;
  };
}

}  // namespace

absl::StatusOr<Calibration> Calibrate(const Graph& graph, const Placement& placement, const Dataset& data,
                                      const CalibrationOptions& options) {
  Calibration calibration;
  if (graph.inputs().empty()) return calibration;
  Watcher first_pass(graph);
  for (const Site& site : placement.sites) {
    TensorStatistics& statistics = calibration.tensors[site.value.name()];
    statistics.channels = site.value.shape().rank() > 1 ? std::max<int64_t>(site.value.shape().dim(-1), 1) : 1;
    first_pass.Watch(site.value, [&statistics](const Tensor& tensor) { return statistics.Add(tensor); });
  }
  for (const Layer& layer : placement.layers) {
    const int64_t wanted = options.rows_wanted && !layer.weights.quantizer ? options.rows_wanted(layer) : 0;
    if (wanted == 0) continue;
    const auto entry =
        calibration.layer_inputs.emplace(layer.node->name(), InputRows(layer, wanted, data.size())).first;
    first_pass.Watch(layer.input(), Collect(entry->second));
  }
  RETURN_IF_ERROR(first_pass.Run(data, options.run, "calibrating"));
  std::erase_if(calibration.tensors, [](const auto& entry) { return entry.second.observations == 0; });
  std::erase_if(calibration.layer_inputs, [](const auto& entry) { return entry.second.size() == 0; });
  if (!options.histograms) return calibration;

  Watcher second_pass(graph);
  for (const Site& site : placement.sites) {
    const auto seen = calibration.tensors.find(site.value.name());
    if (seen == calibration.tensors.end()) continue;
    Histogram& histogram = calibration.histograms[seen->first];
    histogram.range = seen->second.Observed();
    second_pass.Watch(site.value, Collect(histogram));
  }
  RETURN_IF_ERROR(second_pass.Run(data, options.run, "counting values"));
  return calibration;
}

}  // namespace quantize
