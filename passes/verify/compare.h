#pragma once

#include <span>

#include "passes/verify/verification.h"
#include "rewriter/graph/status.h"
#include "rewriter/graph/tensor.h"

namespace quantize {

// Compares as many batches as `actual` has.
Comparison Compare(std::string name, std::span<const Tensor> expected, std::span<const Tensor> actual);

// The share of samples, in percent, whose largest score (or whose class, for an integer tensor) is the label.
absl::StatusOr<double> Top1Percent(std::span<const Tensor> batches, std::span<const int64_t> labels);

}  // namespace quantize
