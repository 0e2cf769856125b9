#include "absl/strings/str_join.h"
#include "cli/commands.h"
#include "cli/files.h"
#include "cli/outputs.h"
#include "cli/summary.h"
#include "passes/registry.h"
#include "passes/report.h"
#include "passes/transform_graph.h"
#include "rewriter/formats/files.h"

namespace quantize::cli {

namespace {

// Writes the reports before it says how the conversion went, since a failure is when they are needed most.
absl::StatusOr<Quantized> QuantizeAndReport(const Model& model, QuantizeOptions options,
                                            const std::vector<std::string>& paths) {
  if (paths.empty()) return Quantize(model, options);
  options.report = [&paths](const std::string& json) {
    for (const std::string& path : paths) RETURN_IF_ERROR(WriteReport(path, json));
    return absl::OkStatus();
  };
  absl::StatusOr<Quantized> result = Quantize(model, options);
  if (result.status().code() != kVerificationFailed) return result;
  return absl::Status(kVerificationFailed, absl::StrCat(result.status().message(), "\nSee ",
                                                        absl::StrJoin(paths, " and "), " for each layer's error."));
}

}  // namespace

absl::Status ConvertCommand(const Arguments& arguments) {
  RETURN_IF_ERROR(CheckOutputs(arguments));
  for (const std::string& path : arguments.reports) RETURN_IF_ERROR(CheckReportPath(path));
  ASSIGN_OR_RETURN(const QuantizeOptions options, LoadOptions(arguments));
  if (const Target named = TargetFor(arguments.out); named != Target::kEightbit && named != options.target) {
    return InvalidArgument("%s: --target %s writes another format; leave it out or rename the output", arguments.out,
                           TraitsOf(options.target).name);
  }
  ASSIGN_OR_RETURN(const Model model, ReadModel(arguments.in));
  ASSIGN_OR_RETURN(const Quantized result, QuantizeAndReport(model, options, arguments.reports));
  const std::string ranges = SerializeRanges(result.ranges);
  std::vector<FileContent> files = {{arguments.out, result.bytes}};
  if (!arguments.save_ranges.empty()) files.push_back({arguments.save_ranges, ranges});
  RETURN_IF_ERROR(WriteFiles(files));

  if (arguments.quiet) return absl::OkStatus();
  const Report& report = result.report;
  PrintNotes(report.notes);
  if (arguments.verbose) PrintDeclined(report.declined);
  PrintTensors("inputs", report.inputs);
  PrintTensors("outputs", report.outputs);
  if (options.target != Target::kFloat) PrintLayers(report, arguments.verbose);
  PrintVerification(report.verification);
  PrintRows("wrote",
            {absl::StrFormat("%s, %s (float weights: %s)", arguments.out,
                             HumanBytes(static_cast<int64_t>(result.bytes.size())), HumanBytes(report.float_bytes))});
  PrintRows("report", arguments.reports);
  return absl::OkStatus();
}

absl::Status TransformCommand(const Arguments& arguments) {
  if (arguments.list) {
    absl::PrintF("For --passes:\n");
    for (const PassDescription& pass : ListPasses()) absl::PrintF("  %-30s%s\n", pass.name, pass.summary);
    absl::PrintF("\nFor --transforms, with their arguments:\n");
    for (const auto& [name, keys] : ListGraphTransforms())
      absl::PrintF("  %-*s%s\n", keys.empty() ? 0 : 30, name, keys);
    return absl::OkStatus();
  }
  if (arguments.transforms) return TransformGraphCommand(arguments);
  RETURN_IF_ERROR(CheckOutputs(arguments));
  ASSIGN_OR_RETURN(const Pipeline pipeline, ParsePipeline(arguments.passes));
  ASSIGN_OR_RETURN(const QuantizeOptions options, LoadOptions(arguments));
  ASSIGN_OR_RETURN(const Model model, ReadModel(arguments.in));
  ASSIGN_OR_RETURN(const Quantized result, Transform(model, pipeline, options));
  if (!arguments.quiet) {
    PrintNotes(result.report.notes);
    PrintDeclined(result.report.declined);
  }
  return WriteFile(arguments.out, result.bytes);
}

absl::Status ReportCommand(const Arguments& arguments) {
  RETURN_IF_ERROR(CheckOutputs(arguments));
  ASSIGN_OR_RETURN(const std::string json, ReadFile(arguments.in));
  ASSIGN_OR_RETURN(const std::string page, At(arguments.in, ReportPage(json)));
  return WriteFile(arguments.out, page);
}

absl::Status VerifyCommand(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const QuantizeOptions options, LoadOptions(arguments));
  ASSIGN_OR_RETURN(const Model reference, ReadModel(arguments.in));
  ASSIGN_OR_RETURN(const Model candidate, ReadModel(arguments.against));
  ASSIGN_OR_RETURN(const Verification verification, Verify(reference, candidate, options));
  if (!arguments.quiet) PrintVerification(verification);
  return Judge(verification, options);
}

}  // namespace quantize::cli
