#pragma once

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

// What to do with the JSON that QuantizeOptions::report is given. docs/report.md describes it.

namespace quantize {

// One self-contained web page for a report of this or any earlier release.
absl::StatusOr<std::string> ReportPage(absl::string_view json);

// Fails unless the path ends in .html, .htm or .json; call it before a long conversion.
absl::Status CheckReportPath(const std::filesystem::path& path);

// Writes the page or the JSON, as the extension says.
absl::Status WriteReport(const std::filesystem::path& path, absl::string_view json);

}  // namespace quantize
