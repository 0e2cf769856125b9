#pragma once

#include <map>
#include <string>

#include "passes/quantize/input_rows.h"
#include "passes/quantize/placement.h"
#include "passes/quantize/statistics.h"
#include "passes/samples/batches.h"

namespace quantize {

struct Calibration {
  // By the name of a site's value. A site behind an op that cannot be executed, or in a branch that never ran, has
  // none.
  std::map<std::string, TensorStatistics> tensors;
  std::map<std::string, Histogram> histograms;
  // By layer name.
  std::map<std::string, InputRows> layer_inputs;
};

struct CalibrationOptions {
  // How many windows of its input to keep for a layer; by default none.
  std::function<int64_t(const Layer&)> rows_wanted;
  // These take a second pass over the data.
  bool histograms = false;
  RunSettings run;
};

// Runs `data` through the float graph and observes the sites of `placement`. Fails, naming the tensor and the sample,
// on NaN or infinity.
absl::StatusOr<Calibration> Calibrate(const Graph& graph, const Placement& placement, const Dataset& data,
                                      const CalibrationOptions& options = {});

}  // namespace quantize
