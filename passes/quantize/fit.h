#pragma once

#include <set>

#include "passes/quantize/choose_ranges.h"
#include "passes/quantize/insert_fake_quant.h"

namespace quantize {

enum class Effort { kFast, kDefault, kBest };

// The steps that lower the error beyond rounding to nearest on the observed ranges.
enum class Refinement {
  kClipRanges,
  kClipBeforeLog,
  kEqualizeChannels,
  kCompensateRounding,
  kCorrectBias,
  kOversampleInputs,
  kRecenterLayers
};

// By the name that users know it by.
const std::map<std::string, Refinement>& RefinementNames();

struct FitOptions {
  Effort effort = Effort::kDefault;
  // By default min/max, or least squares where kClipRanges is affordable and helps.
  std::optional<RangeMethod> range_method;
  int weight_bits = 8;
  std::set<Refinement> without;
  // These take the place of calibrated ranges.
  ActivationRanges pinned_ranges;
  PlacementOptions placement;
  RunSettings run;
};

// Leaves out the refinements that often do not pay, for callers that will not measure them.
FitOptions WithoutTrials(FitOptions options);

// Calibrates a simplified float graph, gathering what FitPlan() needs under these options.
absl::StatusOr<Calibration> CalibrateFor(const Graph& graph, const Dataset& data, const FitOptions& options);

struct Fit {
  // The float graph that the plan is for: the same function, but channels may have been rescaled.
  Graph graph;
  QuantizationPlan plan;
  // In terms of the graph that was given.
  ActivationRanges ranges;

  // The refinements that changed something.
  std::set<Refinement> applied;

  Fit Clone() const { return {graph.Clone(), plan, ranges, applied}; }
};

// Applies all refinements but kRecenterLayers, which needs the samples again. `calibration` may be empty.
absl::StatusOr<Fit> FitPlan(const Graph& graph, const Calibration& calibration, const FitOptions& options);

}  // namespace quantize
