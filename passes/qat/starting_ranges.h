#pragma once

#include <optional>
#include <vector>

#include "passes/qat/plan.h"
#include "passes/samples/range.h"

namespace quantize::qat {

// What each group of the plan spans on the calibration data; nothing if there is no data, or none reaches the group.
absl::StatusOr<std::vector<std::optional<Range>>> FindStartingRanges(const Model& model, const Plan& plan,
                                                                     const QatOptions& options);

}  // namespace quantize::qat
