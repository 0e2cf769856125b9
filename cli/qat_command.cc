#include <filesystem>

#include "cli/commands.h"
#include "cli/operations.h"
#include "cli/summary.h"

namespace quantize::cli {

absl::Status QatCommand(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const Model model, ReadModel(arguments.in));
  ASSIGN_OR_RETURN(const QatResult result, RewriteForTraining(model, arguments));

  if (arguments.quiet) return absl::OkStatus();
  PrintNotes(result.notes);
  PrintRows("added", {absl::StrFormat("%d weight and %d activation quantizers", result.weight_quantizers,
                                      result.activation_quantizers)});
  const std::string checkpoint = result.checkpoint_name.empty() ? "" : " and the checkpoint " + result.checkpoint_name;
  PrintRows("wrote", {(std::filesystem::path(arguments.out) / "graph.pbtxt").string() + checkpoint});
  return absl::OkStatus();
}

}  // namespace quantize::cli
