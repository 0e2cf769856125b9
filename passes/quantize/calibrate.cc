#include "passes/quantize/calibrate.h"

#include "passes/samples/watcher.h"

namespace quantize {
namespace {

// `broken` is where a sink names a tensor that is not finite.
absl::Status WatchAll(const Graph& graph, Watcher& watcher, const Dataset& data, const RunSettings& settings,
                      absl::string_view task, const Value& broken = {}) {
  if (watcher.empty()) return absl::OkStatus();
  return ForEachBatch(graph, data, settings, task, [&](const Batch& batch, int64_t first) -> absl::Status {
    const std::string sample = absl::StrCat("calibration sample ", SourceIndex(data, first));
    RETURN_IF_ERROR(At(sample, watcher.Run(batch, settings)));
    if (!broken) return absl::OkStatus();
    return InvalidArgument("%s makes the tensor '%s' NaN or infinite; remove the sample, or check its preprocessing",
                           sample, broken.name());
  });
}

Watcher::Sink Collect(auto& collector) {
  return [&collector](const Tensor& tensor) { collector.Add(tensor); };
}

}  // namespace

absl::StatusOr<Calibration> Calibrate(const Graph& graph, const Placement& placement, const Dataset& data,
                                      const CalibrationOptions& options) {
  Calibration calibration;
  if (graph.inputs().empty()) return calibration;
  Watcher first_pass(graph);
  Value broken;
  for (const Site& site : placement.sites) {
    TensorStatistics& statistics = calibration.tensors[site.value.name()];
    statistics.channels = site.value.shape().rank() > 1 ? std::max<int64_t>(site.value.shape().dim(-1), 1) : 1;
    first_pass.Watch(site.value, [&statistics, &broken, &site](const Tensor& tensor) {
      if (!statistics.Add(tensor) && !broken) broken = site.value;
    });
  }
  for (const Layer& layer : placement.layers) {
    const int64_t wanted = options.rows_wanted && !layer.weights.quantizer ? options.rows_wanted(layer) : 0;
    if (wanted == 0) continue;
    const auto entry =
        calibration.layer_inputs.emplace(layer.node->name(), InputRows(layer, wanted, data.size())).first;
    first_pass.Watch(layer.input(), Collect(entry->second));
  }
  RETURN_IF_ERROR(WatchAll(graph, first_pass, data, options.run, "calibrating", broken));
  first_pass.Release();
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
  RETURN_IF_ERROR(WatchAll(graph, second_pass, data, options.run, "counting values"));
  return calibration;
}

}  // namespace quantize
