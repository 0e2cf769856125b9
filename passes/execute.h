#pragma once

#include "passes/quantize.h"
#include "rewriter/formats/npy.h"

namespace quantize {

struct ExecuteOptions {
  InferenceOptions inference;
  // Op by op, instead of on the engine.
  bool reference = false;
  RunSettings run;
};

// One tensor per output, joined along the first axis. `data` may be empty for a graph without inputs.
absl::StatusOr<NamedTensors> RunModel(const Model& model, const DataSource& data, const ExecuteOptions& options = {});

struct BenchOptions {
  ExecuteOptions execute;
  int64_t batch = 1;
  // Runs are repeated for about this long, after a warm-up.
  double seconds = 1;
  bool profile = false;
};

struct BenchResult {
  std::string executor;
  int64_t batch = 0;
  int64_t runs = 0;
  int64_t multiply_adds = 0;
  double median_ms = 0;
  double min_ms = 0;
  // Integer multiply-adds per second that the threads could do at best; 0 for the reference executor.
  double peak = 0;
  // With each step's median time, if asked for.
  std::vector<StepProfile> steps;
};

// Times a model on made-up input.
absl::StatusOr<BenchResult> BenchModel(const Model& model, const BenchOptions& options = {});

}  // namespace quantize
