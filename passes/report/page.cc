#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "passes/report.h"
#include "passes/report/make_report.h"
#include "rewriter/formats/files.h"
#include "rewriter/formats/mistaken_files.h"

namespace quantize {
namespace {

constexpr absl::string_view kPage =
#include "report_page.inc"
    ;

std::string ExtensionOf(const std::filesystem::path& path) { return absl::AsciiStrToLower(path.extension().string()); }

absl::Status CheckSchema(absl::string_view json) {
  nlohmann::json report = nlohmann::json::parse(json.begin(), json.end(), nullptr, /*allow_exceptions=*/false);
  if (!report.is_object() || report["schema"] != kReportSchema || !report["schema_version"].is_number_integer()) {
    return InvalidArgument("it is not a whole report; give a file that --report FILE.json wrote");
  }
  const auto version = report["schema_version"].get<int64_t>();
  if (version <= kReportSchemaVersion) return absl::OkStatus();
  return InvalidArgument("the report has schema version %d, and this release reads up to %d; use a newer one", version,
                         kReportSchemaVersion);
}

}  // namespace

absl::StatusOr<std::string> ReportPage(absl::string_view json) {
  json = WithoutByteOrderMark(json);
  RETURN_IF_ERROR(CheckSchema(json));
  // JSON has '<' only in strings. Without it, no name can end the script element or open a comment in it.
  return absl::StrReplaceAll(kPage, {{"REPORT_JSON", absl::StrReplaceAll(json, {{"<", "\\u003c"}})}});
}

absl::Status CheckReportPath(const std::filesystem::path& path) {
  const std::string extension = ExtensionOf(path);
  if (extension == ".html" || extension == ".htm" || extension == ".json") return absl::OkStatus();
  return InvalidArgument("%s: name the report .html for a page, or .json for its data", path.string());
}

absl::Status WriteReport(const std::filesystem::path& path, absl::string_view json) {
  RETURN_IF_ERROR(CheckReportPath(path));
  if (ExtensionOf(path) == ".json") return WriteFile(path, json);
  ASSIGN_OR_RETURN(const std::string page, ReportPage(json));
  return WriteFile(path, page);
}

}  // namespace quantize
