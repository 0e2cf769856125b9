#pragma once

#include "passes/quantize/activation_ranges.h"
#include "passes/quantize/calibrate.h"

namespace quantize {

enum class RangeMethod {
  // The least expected error on samples that calibration did not see.
  kAuto,
  kMinMax,
  // These three read histograms.
  kMse,
  kPercentile,
  kEntropy,
};

inline bool NeedsHistograms(RangeMethod method) {
  return method != RangeMethod::kAuto && method != RangeMethod::kMinMax;
}

// A range for each calibrated site. Only kAuto gives ranges for channels.
ActivationRanges ChooseRanges(const Placement& placement, const Calibration& calibration, RangeMethod method);

}  // namespace quantize
