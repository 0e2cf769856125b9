#pragma once

#include "passes/quantize/activation_ranges.h"
#include "passes/quantize/placement.h"

namespace quantize {

// Cuts from the range of a site that only tables read the ends where all their functions are flat, such as everything
// below -3 before a hard-swish. The codes then resolve the rest more finely.
// Returns whether any range changed.
absl::StatusOr<bool> NarrowToVisible(const Placement& placement, ActivationRanges& ranges);

}  // namespace quantize
