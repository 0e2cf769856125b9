#include "passes/pipeline/user_pass.h"

namespace quantize {

absl::StatusOr<bool> RunUserPass(const UserPass& pass, Graph& graph, PassContext& context) {
  if (!pass.run) return InvalidArgument("the pass '%s' has no function", pass.name);
  context.current_pass = pass.name;
  ASSIGN_OR_RETURN(const bool changed, At(pass.name, pass.run(graph, context)));
  // The graph is checked whatever the pass says of its work.
  const Pass check = {pass.name, "", [](Graph&, PassContext&) -> absl::StatusOr<bool> { return true; }};
  RETURN_IF_ERROR(RunPasses({&check, 1}, graph, context).status());
  return changed;
}

}  // namespace quantize
