#pragma once

#include "passes/quantize.h"
#include "passes/verify/verifier.h"

namespace quantize {

// Which samples the plan is fitted on, and which judge it.
struct DataSplit {
  // Null without calibration data.
  std::shared_ptr<const Dataset> fitting;
  VerificationData judging;
  // For the user, if not all samples are used.
  std::string note;
};

absl::StatusOr<DataSplit> OpenData(const Graph& graph, const QuantizeOptions& options);

}  // namespace quantize
