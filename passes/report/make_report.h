#pragma once

#include <string>

#include "passes/report/findings.h"

namespace quantize {

// docs/report.md says what may change within a version. tests/passes/report keeps a report of each.
inline constexpr char kReportSchema[] = "quantize.report";
inline constexpr int kReportSchemaVersion = 1;

// Measures the conversion, and gives the report as JSON. Fails only if it is cancelled.
absl::StatusOr<std::string> MakeReport(const Conversion& conversion);

}  // namespace quantize
