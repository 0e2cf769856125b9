#pragma once

#include <vector>

#include "absl/container/flat_hash_set.h"
#include "rewriter/runtime/fused/step.h"

namespace quantize::fused {

// Rewrites steps, given in running order, to do less work for the same bits in the `exposed` values.
void FuseSteps(std::vector<StepPtr>& steps, const absl::flat_hash_set<Value>& exposed);

}  // namespace quantize::fused
