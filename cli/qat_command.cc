#include <filesystem>

#include "cli/commands.h"
#include "cli/files.h"
#include "cli/outputs.h"
#include "cli/summary.h"

namespace quantize::cli {

absl::Status QatCommand(const Arguments& arguments) {
  RETURN_IF_ERROR(CheckOutputFolder(arguments));
  const std::filesystem::path folder = arguments.out;
  ASSIGN_OR_RETURN(const Model model, ReadModel(arguments.in));

  QatOptions options = arguments.qat;
  options.inference = arguments.options.inference;
  options.calibration = DataAt(arguments.calibration, arguments);
  options.run = arguments.options.fit.run;
  ASSIGN_OR_RETURN(const QatResult result, MakeQuantizationAware(model, options));
  RETURN_IF_ERROR(WriteTrainingFolder(result, folder));

  if (arguments.quiet) return absl::OkStatus();
  PrintNotes(result.notes);
  PrintRows("added", {absl::StrFormat("%d weight and %d activation quantizers", result.weight_quantizers,
                                      result.activation_quantizers)});
  const std::string checkpoint = result.checkpoint_name.empty() ? "" : " and the checkpoint " + result.checkpoint_name;
  PrintRows("wrote", {(folder / "graph.pbtxt").string() + checkpoint});
  return absl::OkStatus();
}

}  // namespace quantize::cli
