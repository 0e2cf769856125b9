#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "passes/samples/batches.h"
#include "rewriter/graph/traversal.h"

namespace quantize {

// Runs a graph on the engine for the sake of its inner values. The graph must have an input.
class Watcher {
 public:
  // Is shown the rows of real samples, each time that the value is computed.
  using Sink = std::function<void(const Tensor&)>;

  explicit Watcher(const Graph& graph);

  // Only before the first Run(). A value that cannot be computed here is never shown.
  void Watch(Value value, Sink sink);
  bool empty() const { return values_.empty(); }
  absl::Status Run(const Batch& batch, const RunSettings& settings);
  // Frees the packed weights and the buffers until the next Run().
  void Release() { engine_.reset(); }

 private:
  const Graph& graph_;
  NodeSet runnable_;
  std::map<std::string, size_t> index_;
  std::vector<Value> values_;
  std::vector<std::vector<Sink>> sinks_;
  std::unique_ptr<Executor> engine_;
};

}  // namespace quantize
