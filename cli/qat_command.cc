#include <filesystem>

#include "cli/commands.h"
#include "cli/files.h"
#include "cli/summary.h"
#include "rewriter/formats/files.h"

namespace quantize::cli {
namespace {

namespace fs = std::filesystem;

// The result has the names of its source's files, so it would replace them.
absl::Status CheckFolderIsNoInput(const Model& model, const Arguments& arguments) {
  ASSIGN_OR_RETURN(const std::optional<fs::path> checkpoint,
                   FindCheckpoint(model.path, arguments.options.inference.checkpoint));
  for (const fs::path& input : {model.path, checkpoint.value_or(model.path)}) {
    if (IsSameFile(arguments.out, input.parent_path() / ".")) {
      return InvalidArgument("%s: this folder holds the input; give --out another", arguments.out);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status QatCommand(const Arguments& arguments) {
  // Without a trailing slash, after which the folder would count as its own parent.
  const fs::path folder = (fs::path(arguments.out) / "").parent_path();
  RETURN_IF_ERROR(CheckOutput("--out", folder, arguments));
  ASSIGN_OR_RETURN(const Model model, ReadModel(arguments.in));
  RETURN_IF_ERROR(CheckFolderIsNoInput(model, arguments));
  QatOptions options = arguments.qat;
  options.inference = arguments.options.inference;
  options.calibration = DataAt(arguments.calibration, arguments);
  options.run = arguments.options.fit.run;
  ASSIGN_OR_RETURN(const QatResult result, MakeQuantizationAware(model, options));
  RETURN_IF_ERROR(WriteTrainingFolder(result, folder));

  PrintNotes(result.notes);
  PrintRows("added", {absl::StrFormat("%d weight and %d activation quantizers", result.weight_quantizers,
                                      result.activation_quantizers)});
  const std::string checkpoint = result.checkpoint_name.empty() ? "" : " and the checkpoint " + result.checkpoint_name;
  PrintRows("wrote", {(folder / "graph.pbtxt").string() + checkpoint});
  return absl::OkStatus();
}

}  // namespace quantize::cli
