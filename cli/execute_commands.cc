#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/json.h"
#include "cli/operations.h"
#include "cli/outputs.h"
#include "cli/summary.h"

namespace quantize::cli {
namespace {

double GigaPerSecond(int64_t multiply_adds, double seconds) {
  return seconds > 0 ? static_cast<double>(multiply_adds) / seconds / 1e9 : 0;
}

double ShareOfPeak(const BenchResult& result, int64_t multiply_adds, double seconds) {
  return result.peak > 0 ? 1e9 * GigaPerSecond(multiply_adds, seconds) / result.peak : 0;
}

void PrintTable(const BenchResult& result) {
  if (!result.steps.empty()) absl::PrintF("%9s %8s %8s  %-24s %s\n", "ms", "GMAC/s", "of peak", "step", "node");
  for (const StepProfile& step : result.steps) {
    absl::PrintF("%9.4f %8.1f %7.0f%%  %-24s %s\n", 1e3 * step.seconds, GigaPerSecond(step.multiply_adds, step.seconds),
                 100 * ShareOfPeak(result, step.multiply_adds, step.seconds), step.kind, step.node);
  }
  absl::PrintF("median %.3f ms, fastest %.3f ms, %.1f GMAC/s, %.0f%% of peak (%d runs of batch %d on %s)\n",
               result.median_ms, result.min_ms, GigaPerSecond(result.multiply_adds, result.median_ms / 1e3),
               100 * ShareOfPeak(result, result.multiply_adds, result.median_ms / 1e3), result.runs, result.batch,
               result.executor);
}

}  // namespace

std::string JsonOf(const BenchResult& result) {
  nlohmann::ordered_json json = {{"median_ms", result.median_ms},
                                 {"min_ms", result.min_ms},
                                 {"runs", result.runs},
                                 {"batch", result.batch},
                                 {"executor", result.executor},
                                 {"multiply_adds", result.multiply_adds},
                                 {"share_of_peak", ShareOfPeak(result, result.multiply_adds, result.median_ms / 1e3)}};
  for (const StepProfile& step : result.steps) {
    json["steps"].push_back({{"node", step.node},
                             {"kind", step.kind},
                             {"fused", step.fused},
                             {"multiply_adds", step.multiply_adds},
                             {"median_ms", 1e3 * step.seconds},
                             {"share_of_peak", ShareOfPeak(result, step.multiply_adds, step.seconds)}});
  }
  return json.dump(2, ' ', false, nlohmann::json::error_handler_t::replace);
}

absl::Status RunCommand(const Arguments& arguments) {
  RETURN_IF_ERROR(CheckOutputs(arguments));
  ASSIGN_OR_RETURN(const Model model, ReadModel(arguments.in));
  ASSIGN_OR_RETURN(const NamedTensors outputs, Run(model, arguments));
  RETURN_IF_ERROR(WriteNpz(arguments.out, outputs));
  if (arguments.quiet) return absl::OkStatus();
  std::vector<TensorReport> written;
  for (const auto& [name, tensor] : outputs) written.push_back({name, {tensor.dtype(), tensor.dims()}});
  PrintTensors("outputs", written);
  return absl::OkStatus();
}

absl::Status BenchCommand(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const Model model, ReadModel(arguments.in));
  ASSIGN_OR_RETURN(const BenchResult result, Bench(model, arguments));
  if (arguments.json) {
    absl::PrintF("%s\n", JsonOf(result));
  } else {
    PrintTable(result);
  }
  return absl::OkStatus();
}

}  // namespace quantize::cli
