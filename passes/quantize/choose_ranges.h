#pragma once

#include "passes/quantize/activation_ranges.h"
#include "passes/quantize/calibrate.h"

namespace quantize {

// All but kMinMax read histograms.
enum class RangeMethod { kMinMax, kMse, kPercentile, kEntropy };

// A range for each calibrated site, by `method`, and within it a range for each channel.
ActivationRanges ChooseRanges(const Calibration& calibration, RangeMethod method);

}  // namespace quantize
