#include <cstdlib>

#include "cli/commands.h"
#include "cli/summary.h"
#include "passes/transform_graph.h"
#include "rewriter/formats/files.h"

namespace quantize::cli {
namespace {

// The shell leaves the tilde in --flag=~/path as it is.
std::string WithHomeFolder(const std::string& path) {
  const char* home = std::getenv("HOME");
  return home != nullptr && path.starts_with("~/") ? home + path.substr(1) : path;
}

}  // namespace

// As transform_graph does, this may replace its input, and writes binary whatever the extension.
absl::Status TransformGraphCommand(const Arguments& arguments) {
  if (arguments.out.empty()) return InvalidArgument("--out_graph is required");
  ASSIGN_OR_RETURN(const Model model, ReadModel(WithHomeFolder(arguments.in)));
  const InferenceOptions& names = arguments.options.inference;
  Report report;
  ASSIGN_OR_RETURN(
      const Graph graph,
      At(arguments.in, TransformGraph(model.graph, {names.inputs, names.outputs, *arguments.transforms}, report)));
  ASSIGN_OR_RETURN(const std::string bytes,
                   SerializeGraph(graph, arguments.output_as_text ? Encoding::kText : Encoding::kBinary));
  if (!arguments.verbose && !report.declined.empty()) {
    report.notes.push_back(absl::StrCat("Left ", report.declined.size(), " of the nodes alone; --verbose says why."));
  }
  if (!arguments.quiet) PrintNotes(report.notes);
  if (arguments.verbose) PrintDeclined(report.declined);
  return WriteFile(WithHomeFolder(arguments.out), bytes);
}

}  // namespace quantize::cli
