#include "passes/samples/watcher.h"

#include "passes/samples/runnable.h"

namespace quantize {

Watcher::Watcher(const Graph& graph) : graph_(graph), runnable_(FindRunnable(graph)) {}

void Watcher::Watch(Value value, Sink sink) {
  if (!runnable_[*value.node]) return;
  const auto [entry, is_new] = index_.emplace(value.name(), values_.size());
  if (is_new) {
    values_.push_back(value);
    sinks_.emplace_back();
  }
  sinks_[entry->second].push_back(std::move(sink));
}

absl::Status Watcher::Run(const Batch& batch, const RunSettings& settings) {
  if (engine_ == nullptr) {
    ExecutorOptions options = settings.ForExecutor();
    options.watched = values_;
    // Nothing needs fetching, but an empty list would mean the graph's outputs.
    options.fetches = {graph_.inputs().front()->output()};
    ASSIGN_OR_RETURN(engine_, CreateEngine(graph_, options));
  }
  const auto observe = [&](int index, const Tensor& tensor) {
    for (const Sink& sink : sinks_[index]) sink(batch.Trim(tensor));
  };
  return engine_->Run(batch.feeds, observe).status();
}

}  // namespace quantize
