#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "rewriter/graph/graph.h"

namespace quantize {

struct ExecutorOptions {
  // The values that Run() takes and returns; by default the graph's inputs and outputs. Any value outside a loop may
  // be fed, and nothing before it then runs.
  std::vector<Value> feeds;
  std::vector<Value> fetches;
  // The values that Run() shows to its observer. They run even if no fetch needs them.
  std::vector<Value> watched;
  // 0 uses every core. Results do not depend on it.
  int threads = 1;
  // The engine's instruction set; by default the best that the CPU has.
  std::string isa;
};

// Called on the thread of Run() each time watched[index] is computed, so more than once in a loop. The tensor may be
// overwritten after the call.
using Observer = std::function<void(int index, const Tensor& value)>;

// One step of an executor's plan, as it last ran.
struct StepProfile {
  std::string node;
  // The fused operator, or the op for a step that runs on the reference evaluation.
  std::string kind;
  bool fused = false;
  int64_t multiply_adds = 0;
  double seconds = 0;
};

// Runs a graph with inferred types, which must outlive it and stay as it is. One thread may use it at a time.
class Executor {
 public:
  virtual ~Executor() = default;

  // The results own their elements. A failure names the node.
  virtual absl::StatusOr<std::vector<Tensor>> Run(std::span<const Tensor> feeds, const Observer& observer = {}) = 0;
  // Runs once, timing each step.
  virtual absl::StatusOr<std::vector<StepProfile>> Profile(std::span<const Tensor> feeds) = 0;
  // "reference", or the engine's instruction set.
  virtual std::string description() const = 0;
};

// Op by op, on each op's plain definition. Creation fails with kUnimplemented if a needed op has none.
absl::StatusOr<std::unique_ptr<Executor>> CreateReferenceExecutor(const Graph& graph,
                                                                  const ExecutorOptions& options = {});

// Runs the patterns it recognizes on quant_kernels, and everything else as the reference executor does.
absl::StatusOr<std::unique_ptr<Executor>> CreateEngine(const Graph& graph, const ExecutorOptions& options = {});

}  // namespace quantize
