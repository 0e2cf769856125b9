#include "cli/operations.h"

#include "absl/strings/str_join.h"
#include "cli/files.h"
#include "cli/outputs.h"
#include "passes/registry.h"
#include "passes/report.h"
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

ExecuteOptions ExecuteOptionsOf(const Arguments& arguments) {
  return {arguments.options.inference, arguments.reference, arguments.options.fit.run};
}

absl::Status WriteOutputs(const Quantized& result, const Arguments& arguments) {
  RETURN_IF_ERROR(arguments.options.fit.run.CheckStop());
  const std::string ranges = arguments.save_ranges.empty() ? "" : SerializeRanges(result.ranges);
  std::vector<FileContent> files = {{arguments.out, result.bytes}, {arguments.save_ranges, ranges}};
  std::erase_if(files, [](const FileContent& file) { return file.path.empty(); });
  return WriteFiles(files);
}

}  // namespace

absl::StatusOr<Quantized> Convert(const Model& model, const Arguments& arguments) {
  RETURN_IF_ERROR(CheckNamedOutputs(arguments));
  for (const std::string& path : arguments.reports) RETURN_IF_ERROR(CheckReportPath(path));
  ASSIGN_OR_RETURN(const QuantizeOptions options, LoadOptions(arguments));
  if (const Target named = TargetFor(arguments.out); named != Target::kEightbit && named != options.target) {
    return InvalidArgument("%s: --target %s writes another format; leave it out or rename the output", arguments.out,
                           TraitsOf(options.target).name);
  }
  ASSIGN_OR_RETURN(Quantized result, QuantizeAndReport(model, options, arguments.reports));
  RETURN_IF_ERROR(WriteOutputs(result, arguments));
  return result;
}

absl::StatusOr<Quantized> ApplyPasses(const Model& model, const Arguments& arguments) {
  RETURN_IF_ERROR(CheckNamedOutputs(arguments));
  ASSIGN_OR_RETURN(const Pipeline pipeline, ParsePipeline(arguments.passes, arguments.options.user_passes));
  ASSIGN_OR_RETURN(const QuantizeOptions options, LoadOptions(arguments));
  ASSIGN_OR_RETURN(Quantized result, Transform(model, pipeline, options));
  RETURN_IF_ERROR(WriteOutputs(result, arguments));
  return result;
}

absl::StatusOr<QatResult> RewriteForTraining(const Model& model, const Arguments& arguments) {
  RETURN_IF_ERROR(CheckOutputFolder(arguments));
  ASSIGN_OR_RETURN(const QuantizeOptions general, LoadOptions(arguments));
  QatOptions options = arguments.qat;
  options.inference = general.inference;
  options.calibration = general.calibration;
  options.run = general.fit.run;
  ASSIGN_OR_RETURN(QatResult result, MakeQuantizationAware(model, options));
  RETURN_IF_ERROR(options.run.CheckStop());
  RETURN_IF_ERROR(WriteTrainingFolder(result, arguments.out));
  return result;
}

absl::StatusOr<NamedTensors> Run(const Model& model, const Arguments& arguments) {
  ASSIGN_OR_RETURN(const QuantizeOptions options, LoadOptions(arguments));
  return RunModel(model, options.validation, ExecuteOptionsOf(arguments));
}

absl::StatusOr<BenchResult> Bench(const Model& model, const Arguments& arguments) {
  return BenchModel(model, {ExecuteOptionsOf(arguments), arguments.batch, arguments.seconds, arguments.profile});
}

}  // namespace quantize::cli
