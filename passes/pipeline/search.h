#pragma once

#include "passes/pipeline/guard.h"

namespace quantize {

struct Attempt {
  Fit fit;
  Judged judged;
  // That of the options, and any activations that do better in float.
  PlacementOptions placement;
};

// Calibrates on `data`, which may be null, and gives the best result that has every layer in integers. Refinements can
// overfit their samples, so the verifier's have the last word on each.
absl::StatusOr<Attempt> BestAttempt(const Graph& graph, const Dataset* data, const Verifier& verifier,
                                    const QuantizeOptions& options);

}  // namespace quantize
