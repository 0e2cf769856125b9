#include <unistd.h>

#include <cstdlib>

#include "cli/commands.h"
#include "cli/progress_bar.h"
#include "cli/summary.h"

namespace quantize::cli {

absl::Status DiffCommand(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const GraphDiff diff, DiffFiles(arguments.in, arguments.against, arguments.diff));
  if (!arguments.quiet) {
    const bool wants_color = absl::NullSafeStringView(std::getenv("NO_COLOR")).empty();
    DiffStyle style{arguments.in, arguments.against};
    style.color = arguments.color.value_or(wants_color && IsTerminal(STDOUT_FILENO));
    if (arguments.verbose) style.most_changes = SIZE_MAX;
    PrintNotes(diff.notes);
    absl::PrintF("%s", FormatDiff(diff, style));
    if (arguments.verbose && diff.empty()) absl::PrintF("%d nodes, all the same\n", diff.unchanged_nodes);
  }
  return diff.empty() ? absl::OkStatus() : GraphsDiffer();
}

}  // namespace quantize::cli
