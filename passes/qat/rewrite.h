#pragma once

#include "passes/qat/plan.h"
#include "passes/qat/state.h"
#include "passes/samples/range.h"

namespace quantize::qat {

// Carries out a plan on the model that it points into: quantizers, their variables, and the updates of these.
// Counts and notes go to `result`.
absl::StatusOr<std::vector<NewVariable>> Rewrite(Model& model, const Plan& plan,
                                                 const std::vector<std::optional<Range>>& starting_ranges,
                                                 const QatOptions& options, QatResult& result);

}  // namespace quantize::qat
