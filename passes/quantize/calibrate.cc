#include "passes/quantize/calibrate.h"

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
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

// The steps of an unrolled loop are observed together, as the loop would be: each alone has seen too little. By the
// name of a site, gives the first one that the same weights are applied to.
std::map<std::string, std::string> PoolsOf(const Placement& placement) {
  std::map<std::string, std::string> pools;
  for (const Site& site : placement.sites) pools[site.value.name()] = site.value.name();
  absl::flat_hash_map<Value, Value> first_inputs;
  absl::flat_hash_set<Value> firsts;
  for (const Layer& layer : placement.layers) {
    const auto own = pools.find(layer.input().name());
    if (!layer.weights.is_shared || own == pools.end() || own->first != own->second) continue;
    const Value first = first_inputs.try_emplace(layer.node->input(1), layer.input()).first->second;
    firsts.insert(first);
    if (!firsts.contains(layer.input()) && first.shape() == layer.input().shape()) own->second = pools.at(first.name());
  }
  return pools;
}

template <class Record>
void CopyFromPools(const std::map<std::string, std::string>& pools, std::map<std::string, Record>& records) {
  for (const auto& [name, pool] : pools) {
    if (const auto pooled = records.find(pool); pooled != records.end()) records[name] = pooled->second;
  }
}

}  // namespace

absl::StatusOr<Calibration> Calibrate(const Graph& graph, const Placement& placement, const Dataset& data,
                                      const CalibrationOptions& options) {
  Calibration calibration;
  if (graph.inputs().empty()) return calibration;
  const std::map<std::string, std::string> pools = PoolsOf(placement);
  Watcher first_pass(graph);
  Value broken;
  for (const Site& site : placement.sites) {
    TensorStatistics& statistics = calibration.tensors[pools.at(site.value.name())];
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
  CopyFromPools(pools, calibration.tensors);
  if (!options.histograms) return calibration;

  Watcher second_pass(graph);
  for (const Site& site : placement.sites) {
    const auto seen = calibration.tensors.find(pools.at(site.value.name()));
    if (seen == calibration.tensors.end()) continue;
    Histogram& histogram = calibration.histograms[seen->first];
    histogram.range = seen->second.Observed();
    second_pass.Watch(site.value, Collect(histogram));
  }
  RETURN_IF_ERROR(WatchAll(graph, second_pass, data, options.run, "counting values"));
  CopyFromPools(pools, calibration.histograms);
  return calibration;
}

}  // namespace quantize
