#pragma once

#include <span>

#include "passes/verify/verification.h"
#include "rewriter/graph/status.h"
#include "rewriter/graph/tensor.h"

namespace quantize {

// The sums of squares behind a signal-to-noise ratio.
struct Energies {
  // The two must have as many elements.
  void Add(const Tensor& expected, const Tensor& actual);
  double Db() const;

  double signal = 0;
  double noise = 0;
  bool reference_is_finite = true;
};

// Compares as many batches as `actual` has.
Comparison Compare(std::string name, std::span<const Tensor> expected, std::span<const Tensor> actual);

// The share of samples, in percent, whose largest score (or whose class, for an integer tensor) is the label.
absl::StatusOr<double> Top1Percent(std::span<const Tensor> batches, std::span<const int64_t> labels);

}  // namespace quantize
