#include "passes/qat/starting_ranges.h"

#include <cmath>

namespace quantize::qat {

absl::StatusOr<std::vector<std::optional<Range>>> FindStartingRanges(const Model& model, const Plan& plan,
                                                                     const QatOptions& options) {
  std::vector<std::optional<Range>> ranges(plan.ranges.size());
  if (!options.calibration) return ranges;
  ASSIGN_OR_RETURN(const InferenceGraph inference, ToInference(model, options.inference));
  const Graph& graph = inference.graph;
  ASSIGN_OR_RETURN(const std::unique_ptr<Dataset> data, options.calibration(DataInputsOf(graph)));

  ExecutorOptions watching = options.run.ForExecutor();
  std::vector<size_t> groups;
  for (size_t group = 0; group < plan.ranges.size(); ++group) {
    for (const ActivationSite& site : plan.ranges[group].sites) {
      const auto [name, port] = SplitValueName(site.exported_name);
      if (graph.Find(name) == nullptr) continue;
      watching.watched.push_back(graph.Find(name)->output(port));
      groups.push_back(group);
    }
  }
  ASSIGN_OR_RETURN(const std::unique_ptr<Executor> executor, CreateEngine(graph, watching));
  RETURN_IF_ERROR(ForEachBatch(graph, *data, options.run, "calibrating", [&](const Batch& batch, int64_t first) {
    absl::Status status;
    const auto observe = [&](int index, const Tensor& tensor) {
      Range& range = ranges[groups[index]] ? *ranges[groups[index]] : ranges[groups[index]].emplace();
      for (const float value : tensor.floats()) {
        range = range.Union({value, value});
        if (std::isfinite(value) || !status.ok()) continue;
        status = InvalidArgument("'%s' is %g on calibration sample %d; check the data and its preprocessing",
                                 watching.watched[index].name(), value, first);
      }
    };
    RETURN_IF_ERROR(executor->Run(batch.feeds, observe).status());
    return status;
  }));
  return ranges;
}

}  // namespace quantize::qat
