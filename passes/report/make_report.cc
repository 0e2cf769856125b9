#include "passes/report/make_report.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "passes/report/advice.h"
#include "passes/samples/workload.h"

namespace quantize {
namespace {

using Json = nlohmann::ordered_json;

// Without the digits that only the conversion to double would add.
Json JsonNumber(std::optional<double> value, int digits = 7) {
  double rounded = 0;
  if (!value || !std::isfinite(*value) || !absl::SimpleAtod(absl::StrFormat("%.*g", digits, *value), &rounded))
    return {};
  return rounded;
}
Json JsonDb(std::optional<double> db) { return JsonNumber(db, 5); }
Json JsonText(const std::string& text) { return text.empty() ? Json() : Json(text); }

template <class List, class Function>
Json JsonList(const List& list, Function to_json) {
  Json array = Json::array();
  for (const auto& element : list) array.push_back(to_json(element));
  return array;
}

Json TensorJson(const TensorReport& tensor) { return {{"name", tensor.name}, {"type", ToString(tensor.type)}}; }

Json VerdictJson(const Conversion& conversion) {
  const std::vector<Comparison>& comparisons = conversion.summary.verification.comparisons;
  const bool is_proven =
      std::any_of(comparisons.begin(), comparisons.end(), [](const Comparison& c) { return c.unverified.empty(); });
  const Comparison* worst = conversion.summary.verification.Worst();
  return {{"status", !conversion.verdict.ok() ? "failed"
                     : is_proven              ? "passed"
                                              : "unverified"},
          {"message", JsonText(std::string(conversion.verdict.message()))},
          {"worst_sqnr_db", JsonDb(worst != nullptr ? worst->sqnr_db : std::nullopt)},
          {"min_sqnr_db", JsonDb(conversion.options.min_sqnr_db)},
          {"max_top1_loss", JsonNumber(conversion.options.max_top1_loss)}};
}

Json SettingsJson(const QuantizeOptions& options) {
  const Effort effort = options.fit.effort;
  return {{"target", std::string(TraitsOf(options.target).name)},
          {"effort", effort == Effort::kFast   ? "fast"
                     : effort == Effort::kBest ? "best"
                                               : "default"},
          {"weight_bits", options.fit.weight_bits},
          {"calibrated", static_cast<bool>(options.calibration)},
          {"all_integer", options.all_integer},
          {"keep_float", options.keep_float}};
}

Json ComparisonJson(const Comparison& comparison) {
  return {{"name", comparison.name},
          {"sqnr_db", JsonDb(comparison.sqnr_db)},
          {"equal_share", JsonNumber(comparison.agreement)},
          {"unverified", JsonText(comparison.unverified)}};
}

Json VerificationJson(const Conversion& conversion) {
  const Verification& verification = conversion.summary.verification;
  Json top1;
  if (verification.top1) {
    top1 = {{"float_percent", JsonNumber(verification.top1->reference_percent)},
            {"result_percent", JsonNumber(verification.top1->candidate_percent)}};
  }
  return {{"samples", verification.samples},
          {"source", verification.source},
          {"synthetic", conversion.samples_are_synthetic},
          {"comparisons", JsonList(verification.comparisons, ComparisonJson)},
          {"top1", top1}};
}

const char* PrecisionName(std::optional<NodeReport::Precision> precision) {
  if (!precision) return "none";
  if (precision == NodeReport::Precision::kFloat) return "float";
  return precision == NodeReport::Precision::kInteger ? "integer" : "integer_dynamic";
}

Json RangeJson(const ReportStep& step, const QuantizeOptions& options) {
  if (!step.grid) return {};
  const bool is_given =
      options.fit.pinned_ranges.contains(step.value.name()) || (!options.calibration && options.input_ranges.empty());
  const char* chosen = options.calibration ? "calibrated" : "estimated";
  return {{"min", JsonNumber(step.grid->low())},
          {"max", JsonNumber(step.grid->high())},
          {"scale", JsonNumber(step.grid->scale)},
          {"zero_point", step.grid->zero_point},
          {"source", step.learned_quantizer != nullptr ? "learned"
                     : is_given                        ? "given"
                                                       : chosen}};
}

Json HistogramJson(const std::optional<Distribution>& distribution) {
  if (!distribution) return {};
  return {{"min", JsonNumber(distribution->span.min)},
          {"max", JsonNumber(distribution->span.max)},
          {"zeros", distribution->zeros},
          {"clipped", distribution->clipped},
          {"counts", distribution->counts}};
}

Json StepJson(const ReportStep& step, const StepMeasurement& measured, const Conversion& conversion) {
  const auto alone = conversion.alone_db.find(step.name);
  return {{"name", step.name},
          {"nodes",
           JsonList(step.nodes, [](const Node* node) { return Json{{"name", node->name()}, {"op", node->op()}}; })},
          {"inputs", step.inputs},
          {"type", ToString(step.value.type())},
          {"layer", step.is_layer},
          {"multiply_adds", MultiplyAdds(*step.nodes.front())},
          {"precision", PrecisionName(step.precision)},
          {"reason", JsonText(step.reason)},
          {"own_sqnr_db", JsonDb(measured.own_db)},
          {"accumulated_sqnr_db", JsonDb(measured.accumulated_db)},
          {"alone_sqnr_db", alone != conversion.alone_db.end() ? JsonDb(alone->second) : Json()},
          {"range", RangeJson(step, conversion.options)},
          {"histogram", HistogramJson(measured.distribution)}};
}

Json AdviceJson(const Advice& advice) {
  return {{"id", advice.id}, {"text", advice.text}, {"arguments", advice.arguments}, {"steps", advice.steps}};
}

Json RemarkJson(const Remark& remark) {
  return {{"pass", remark.pass}, {"node", remark.node}, {"reason", remark.reason}};
}

// A line for each field and for each element of a list, so that two reports can be compared with diff.
std::string DumpByLine(const Json& report) {
  const auto append = [](std::string* text, const Json& json) {
    *text += json.dump(-1, ' ', false, Json::error_handler_t::replace);
  };
  std::string text;
  for (const auto& field : report.items()) {
    absl::StrAppend(&text, text.empty() ? "{\n\"" : ",\n\"", field.key(), "\": ");
    if (field.value().is_array() && !field.value().empty()) {
      absl::StrAppend(&text, "[\n  ", absl::StrJoin(field.value(), ",\n  ", append), "\n]");
    } else {
      append(&text, field.value());
    }
  }
  return text + "\n}\n";
}

}  // namespace

absl::StatusOr<std::string> MakeReport(const Conversion& conversion) {
  ASSIGN_OR_RETURN(const Findings findings, Examine(conversion));
  const Report& summary = conversion.summary;
  Json report;
  report["schema"] = kReportSchema;
  report["schema_version"] = kReportSchemaVersion;
  report["quantize_version"] = QUANTIZE_VERSION;
  report["source"] = conversion.source;
  report["settings"] = SettingsJson(conversion.options);
  report["verdict"] = VerdictJson(conversion);
  report["size"] = {{"float_bytes", summary.float_bytes}, {"result_bytes", conversion.result_bytes}};
  report["inputs"] = JsonList(summary.inputs, TensorJson);
  report["outputs"] = JsonList(summary.outputs, TensorJson);
  report["verification"] = VerificationJson(conversion);
  report["advice"] = JsonList(Advise(conversion, findings), AdviceJson);
  report["refinements"] = summary.refinements;
  report["notes"] = summary.notes;
  report["remarks"] = JsonList(summary.declined, RemarkJson);
  report["measurement"] = {{"samples", findings.samples}, {"skipped", JsonText(findings.obstacle)}};
  Json& steps = report["steps"] = Json::array();
  for (size_t i = 0; i < findings.steps.size(); ++i) {
    steps.push_back(StepJson(findings.steps[i], findings.measurements[i], conversion));
  }
  return DumpByLine(report);
}

}  // namespace quantize
