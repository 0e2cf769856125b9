#include "passes/targets/refusals.h"

#include "absl/strings/str_join.h"
#include "rewriter/ops/ops.h"

namespace quantize {

void Refusals::Add(const Node& node, absl::string_view reason) {
  names_[{node.op(), std::string(reason)}].push_back(node.name());
}

void Refusals::AddUnknownOp(const Node& node) {
  Add(node, TraitsOf(node).control_flow ? "its branch or number of iterations is known only at run time; fix it with "
                                          "--set or --input-shape"
                                        : "the target has no such op");
}

void Refusals::AddControlFlow(const std::string& node, const std::string& reason) {
  names_[{"The loop or conditional at", reason}].push_back(node);
}

absl::Status Refusals::ToStatus(Target target) const {
  if (names_.empty()) return absl::OkStatus();
  std::string lines;
  for (const auto& [kind, names] : names_) {
    absl::StrAppend(&lines, "\n  ", kind.first, " '", absl::StrJoin(names, "', '"), "': ", kind.second);
  }
  return Unsupported(
      "the target %s cannot express these nodes:%s\nLeave them out with --inputs or --outputs, or choose --target "
      "eightbit.",
      TraitsOf(target).name, lines);
}

}  // namespace quantize
