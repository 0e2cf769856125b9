#pragma once

#include "passes/pipeline/candidate.h"
#include "passes/verify/verifier.h"

namespace quantize {

struct Judged {
  Candidate candidate;
  Verification verification;
  // What the candidate was built with.
  QuantizationPlan plan;
  PlacementOptions placement;
};

absl::StatusOr<Judged> BuildAndVerify(const Fit& fit, const PlacementOptions& placement, const Verifier& verifier,
                                      const QuantizeOptions& options);

struct LayerHarm {
  std::string name;
  int64_t multiply_adds = 0;
  // The worst SQNR when this layer alone is quantized.
  double alone_db = 0;
  // Above 1, that is only its share of what so many layers gave together.
  int64_t measured_with = 1;
};

// The layers that could stay in float, most harmful first. Each trial runs the whole model, so the layers of a large
// one are tried in groups, and only the most harmful groups are taken apart.
absl::StatusOr<std::vector<LayerHarm>> MeasureHarm(const Fit& fit, const Verifier& verifier,
                                                   const QuantizeOptions& options);

// Whether the result is poor enough for the guard to act.
bool NeedsGuard(const Verification& verification, const QuantizeOptions& options);

// Keeps the most harmful layers in float, as few as will do and up to a quarter of the multiply-adds. Returns
// `all_integer` if that does not help.
absl::StatusOr<Judged> Guard(const Fit& fit, const std::vector<LayerHarm>& harm, Judged all_integer,
                             const Verifier& verifier, const QuantizeOptions& options);

}  // namespace quantize
