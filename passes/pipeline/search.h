#pragma once

#include "passes/pipeline/guard.h"

namespace quantize {

struct Attempt {
  Fit fit;
  Judged judged;
};

// Calibrates on `data`, which may be null, and gives the best all-integer result. Refinements can overfit their
// samples, so the verifier's have the last word on each.
absl::StatusOr<Attempt> BestAttempt(const Graph& graph, const Dataset* data, const Verifier& verifier,
                                    const QuantizeOptions& options);

}  // namespace quantize
