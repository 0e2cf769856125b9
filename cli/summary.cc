#include "cli/summary.h"

#include <algorithm>
#include <cstdio>
#include <map>

#include "absl/strings/str_join.h"

namespace quantize::cli {
namespace {

using Precision = NodeReport::Precision;

std::string Describe(const Comparison& comparison) {
  std::string text = comparison.name + ": ";
  if (comparison.sqnr_db) {
    text += *comparison.sqnr_db >= kIdenticalDb ? "identical" : absl::StrFormat("%.1f dB", *comparison.sqnr_db);
  } else if (comparison.agreement) {
    text += absl::StrFormat("%.2f%% equal", 100 * *comparison.agreement);
  }
  if (comparison.unverified.empty()) return text;
  return absl::StrCat(text, comparison.sqnr_db ? ", but " : "", "UNVERIFIED: ", comparison.unverified);
}

// Many nodes with the same op and reason share a line.
std::vector<std::string> ListFloatNodes(const Report& report, bool verbose) {
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> groups;
  for (const auto* nodes : {&report.layers, &report.float_ops}) {
    for (const NodeReport& node : *nodes) {
      if (node.precision == Precision::kFloat) groups[{node.reason, node.op}].push_back(node.name);
    }
  }
  std::vector<std::string> rows;
  for (const auto& [key, names] : groups) {
    const size_t shown = verbose || names.size() == 2 ? names.size() : 1;
    for (size_t i = 0; i < shown; ++i) {
      const std::string others = shown < names.size() ? absl::StrCat(" and ", names.size() - 1, " more") : "";
      rows.push_back(absl::StrCat(key.second, " ", names[i], others, ": ", key.first));
    }
  }
  return rows;
}

}  // namespace

std::string HumanBytes(int64_t bytes) {
  const auto count = static_cast<double>(bytes);
  return count < 1e6 ? absl::StrFormat("%.1f kB", count / 1e3) : absl::StrFormat("%.1f MB", count / 1e6);
}

void PrintRows(absl::string_view heading, const std::vector<std::string>& rows) {
  for (const std::string& row : rows) absl::PrintF("%-10s%s\n", std::exchange(heading, ""), row);
}

void PrintTensors(absl::string_view heading, const std::vector<TensorReport>& tensors) {
  std::vector<std::string> rows;
  for (const TensorReport& tensor : tensors) rows.push_back(tensor.name + " " + ToString(tensor.type));
  PrintRows(heading, rows);
}

void PrintVerification(const Verification& verification) {
  std::vector<std::string> rows;
  if (verification.samples > 0)
    rows.push_back(absl::StrCat("SQNR against float, on ", verification.samples, " ", verification.source));
  for (const Comparison& comparison : verification.comparisons) rows.push_back(Describe(comparison));
  if (verification.top1) {
    rows.push_back(absl::StrFormat("top-1: %.2f%% (float: %.2f%%)", verification.top1->candidate_percent,
                                   verification.top1->reference_percent));
  }
  PrintRows("error", rows);
}

void PrintLayers(const Report& report, bool verbose) {
  std::map<Precision, int> counts;
  for (const NodeReport& layer : report.layers) ++counts[layer.precision];
  const int at_run_time = counts[Precision::kIntegerWithRunTimeRange];
  std::vector<std::string> rows = {absl::StrFormat(
      "%d in integers, %d in float", counts[Precision::kInteger] + at_run_time, counts[Precision::kFloat])};
  if (at_run_time > 0)
    rows.push_back(
        absl::StrCat(at_run_time, " find their ranges at run time; --calibration makes them fixed and faster"));
  for (const NodeReport& layer : report.layers) {
    if (verbose && layer.precision != Precision::kFloat) rows.push_back(absl::StrCat(layer.op, " ", layer.name));
  }
  PrintRows("layers", rows);
  PrintRows("in float", ListFloatNodes(report, verbose));
  if (!report.refinements.empty()) PrintRows("refined", {absl::StrJoin(report.refinements, ", ")});
}

void PrintNotes(const std::vector<std::string>& notes) {
  for (const std::string& note : notes) absl::FPrintF(stderr, "%s\n", note);
}

void PrintDeclined(const std::vector<Remark>& declined) {
  for (const Remark& remark : declined)
    absl::FPrintF(stderr, "%s left '%s': %s\n", remark.pass, remark.node, remark.reason);
}

}  // namespace quantize::cli
