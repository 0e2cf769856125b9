#pragma once

#include "passes/quantize/fit.h"

namespace quantize {

// Gives a first layer more than eight bits of its input, for features of very different size that no weight can
// rescale, such as MFCCs read by a convolution:
//
//   Layer(Q(x), W)   =>   Layer(Q(concat(x + d[1], ..., x + d[k])), concat(W, ..., W) / k)
//
// With the offsets d spread evenly over one step, the mean of the k roundings is one rounding to a k times finer grid.
// It takes k = 4 or 2, whichever adds little work and size.
absl::Status OversampleInputs(Fit& fit, const PlacementOptions& options);

}  // namespace quantize
