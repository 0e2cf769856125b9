#pragma once

#include <map>
#include <string>
#include <vector>

#include "passes/quantize.h"
#include "passes/report/measure.h"

namespace quantize {

// A finished conversion, whether or not it verified.
struct Conversion {
  std::string source;
  // As the caller gave them.
  const QuantizeOptions& options;
  const Report& summary;
  absl::Status verdict;
  int64_t result_bytes = 0;
  // The float graph that was quantized, and the same with the result's FakeQuant nodes.
  const Graph& graph;
  const Graph& fake_quant;
  // Those of verification; null if there are none.
  const Dataset* samples = nullptr;
  bool samples_are_synthetic = false;
  // By layer, where the guard measured it: the SQNR of the outputs with only that layer quantized.
  std::map<std::string, double> alone_db;
};

// What a report adds to the summary of a conversion.
struct Findings {
  std::vector<ReportStep> steps;
  // One for each step.
  std::vector<StepMeasurement> measurements;
  int64_t samples = 0;
  // Why nothing was measured; empty if something was.
  std::string obstacle;
};

// Fails only if it is cancelled: a report without figures is better than none.
absl::StatusOr<Findings> Examine(const Conversion& conversion);

}  // namespace quantize
