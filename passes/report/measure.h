#pragma once

#include <optional>
#include <vector>

#include "passes/report/steps.h"
#include "passes/samples/batches.h"
#include "passes/samples/range.h"

namespace quantize {

// How the float values of a step lie.
struct Distribution {
  static constexpr int kBins = 64;

  // Holds the values and the step's grid.
  Range span;
  // Zeros are counted apart, since they are exact on any grid, and after a Relu would dwarf the rest.
  std::vector<int64_t> counts = std::vector<int64_t>(kBins);
  int64_t zeros = 0;
  // Those more than half a step outside the grid.
  int64_t clipped = 0;

  int64_t total() const;
};

// What a step lacks was not computed on these samples, or was all zeros.
struct StepMeasurement {
  // Against the same step in float, on the same (quantized) inputs. Only for a step that adds error.
  std::optional<double> own_db;
  // Against the float graph.
  std::optional<double> accumulated_db;
  std::optional<Distribution> distribution;
};

// Takes a few runs of the model for each sample, however many steps there are. `lowers` measures the eightbit
// recipes instead of the FakeQuant nodes, which do not show the ranges that are found at run time.
absl::StatusOr<std::vector<StepMeasurement>> MeasureSteps(const Graph& graph, const Graph& fake_quant,
                                                          const std::vector<ReportStep>& steps, bool lowers,
                                                          const Dataset& data, const RunSettings& run);

}  // namespace quantize
