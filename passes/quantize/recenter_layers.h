#pragma once

#include "passes/quantize/fit.h"

namespace quantize {

// Corrects each layer's bias so that its output has the same mean in the quantized graph as in the float one. Rounding
// is not always noise: an even background is off by the same amount in every pixel, which no pooling averages away.
// Each layer is measured with those before it already corrected.
absl::Status RecenterLayers(Fit& fit, const Dataset& data, const FitOptions& options);

}  // namespace quantize
