#pragma once

#include <vector>

#include "passes/samples/range.h"
#include "rewriter/ops/grid.h"

namespace quantize {

// The grids that weights are rounded to: a symmetric one for each output channel, or one for the whole tensor with a
// zero point of its own.
struct WeightFormat {
  int bits = 8;
  bool per_tensor = false;

  // The FakeQuant ranges that clip nothing of a matrix with these columns.
  std::vector<Range> FullRanges(const Tensor& weights, int64_t columns) const;
  Grid GridOf(Range range) const { return NudgedGrid(range.min, range.max, bits, /*narrow_range=*/!per_tensor); }
};

// The range of a FakeQuant node for values in `observed`: it holds zero on a code, and all of `observed`.
Range RangeOnGrid(Range observed, int bits = 8);

}  // namespace quantize
