#pragma once

#include "passes/quantize/statistics.h"

namespace quantize {

// The least squared error from rounding and clipping the counted values.
Range LeastSquaresRange(const Histogram& histogram, int levels = 256);

// Leaves one value in 100,000 outside each end.
Range PercentileRange(const Histogram& histogram);

// The least Kullback-Leibler divergence between the clipped distribution and its 256-level version.
Range EntropyRange(const Histogram& histogram);

}  // namespace quantize
