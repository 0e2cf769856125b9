#include "cli/commands.h"
#include "cli/files.h"
#include "cli/operations.h"
#include "cli/outputs.h"
#include "cli/summary.h"
#include "passes/registry.h"
#include "passes/report.h"
#include "passes/transform_graph.h"
#include "rewriter/formats/files.h"

namespace quantize::cli {

absl::Status ConvertCommand(const Arguments& arguments) {
  RETURN_IF_ERROR(CheckOutputs(arguments));
  ASSIGN_OR_RETURN(const Model model, ReadModel(arguments.in));
  ASSIGN_OR_RETURN(const Quantized result, Convert(model, arguments));

  if (arguments.quiet) return absl::OkStatus();
  const Report& report = result.report;
  PrintNotes(report.notes);
  if (arguments.verbose) PrintDeclined(report.declined);
  PrintTensors("inputs", report.inputs);
  PrintTensors("outputs", report.outputs);
  if (arguments.target != Target::kFloat) PrintLayers(report, arguments.verbose);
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
  ASSIGN_OR_RETURN(const Model model, ReadModel(arguments.in));
  ASSIGN_OR_RETURN(const Quantized result, ApplyPasses(model, arguments));
  if (!arguments.quiet) {
    PrintNotes(result.report.notes);
    PrintDeclined(result.report.declined);
  }
  return absl::OkStatus();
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
