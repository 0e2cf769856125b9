#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "rewriter/formats/dataset.h"
#include "rewriter/runtime/executor.h"

namespace quantize {

using Progress = std::function<void(absl::string_view task, int64_t done, int64_t total)>;

struct RunSettings {
  // 0 uses every core.
  int threads = 0;
  // The kernels' instruction set; by default the best that the CPU has.
  std::string isa;
  // Called on the thread that started the work.
  Progress progress;
  // Asked on any thread, between batches, layers and stages. Once true it must stay so; the result is kCancelled.
  std::function<bool()> should_stop;

  ExecutorOptions ForExecutor() const { return {.threads = threads, .isa = isa}; }
  void Report(absl::string_view task, int64_t done, int64_t total) const {
    if (progress) progress(task, done, total);
  }
  absl::Status CheckStop() const {
    return should_stop && should_stop() ? absl::CancelledError("cancelled") : absl::OkStatus();
  }
};

// Consecutive samples as a graph takes them. A graph with a fixed batch gets its last one filled up with repeats.
struct Batch {
  std::vector<Tensor> feeds;
  int64_t samples = 0;
  int64_t padded_samples = 0;

  // Drops the rows that stem from the filling, if the tensor's first axis counts samples.
  Tensor Trim(const Tensor& tensor) const;
};

std::vector<DataInput> DataInputsOf(const Graph& graph);

// Samples `indices` of `data`, in that order; `data` must outlive the result.
std::unique_ptr<Dataset> Subset(const Dataset& data, std::vector<int64_t> indices);

// Where a sample of a subset stands in the data that the user gave, for messages.
int64_t SourceIndex(const Dataset& data, int64_t index);

// `count` indices below `size`, evenly spread, since data is often sorted by class.
std::vector<int64_t> SpreadIndices(int64_t size, int64_t count);

// The first `count` samples, or as many as the graph's fixed batch holds.
absl::StatusOr<Batch> ReadBatch(const Graph& graph, const Dataset& data, int64_t first, int64_t count);

// Visits all of `data`, one sample at a time where the graph allows it, and reports progress as `task`.
absl::Status ForEachBatch(const Graph& graph, const Dataset& data, const RunSettings& settings, absl::string_view task,
                          absl::FunctionRef<absl::Status(const Batch&, int64_t first)> visit);

// What the executor fetches for each batch, trimmed: [fetch][batch].
using BatchResults = std::vector<std::vector<Tensor>>;
absl::StatusOr<BatchResults> RunBatches(const Graph& graph, Executor& executor, const Dataset& data,
                                        const RunSettings& settings, absl::string_view task);

}  // namespace quantize
