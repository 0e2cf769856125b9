#pragma once

#include <set>

#include "passes/quantize/choose_ranges.h"
#include "passes/quantize/insert_fake_quant.h"

namespace quantize {

enum class Effort { kFast, kDefault, kBest };

// The steps that lower the error beyond rounding to nearest on the observed ranges.
enum class Refinement { kNarrowRanges, kEqualizeChannels, kCompensateRounding, kCorrectBias };

// By the name that users know it by.
const std::map<std::string, Refinement>& RefinementNames();

struct FitOptions {
  Effort effort = Effort::kDefault;
  RangeMethod range_method = RangeMethod::kAuto;
  int weight_bits = 8;
  std::set<Refinement> without;
  // These take the place of calibrated ranges.
  ActivationRanges pinned_ranges;
  PlacementOptions placement;
  RunSettings run;
};

// Calibrates a simplified float graph, gathering what FitPlan() needs under these options.
absl::StatusOr<Calibration> CalibrateFor(const Graph& graph, const Dataset& data, const FitOptions& options);

struct Fit {
  // The float graph that the plan is for: the same function, but channels may have been rescaled.
  Graph graph;
  QuantizationPlan plan;
  // In terms of the graph that was given.
  ActivationRanges ranges;
};

// `calibration` may be empty.
absl::StatusOr<Fit> FitPlan(const Graph& graph, const Calibration& calibration, const FitOptions& options);

}  // namespace quantize
