#pragma once

#include "quant_kernels/kernel_set.h"

namespace quantize::kernels {

// Integer multiply-adds per second on one thread, for the widest tile with all its data in the first cache level.
// Measuring takes a few milliseconds.
double MeasurePeak(const KernelSet& kernels);

}  // namespace quantize::kernels
