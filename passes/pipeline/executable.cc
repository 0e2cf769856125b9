#include "passes/pipeline/executable.h"

#include "passes/lower/lower_eightbit.h"
#include "passes/simplify/simplify.h"
#include "rewriter/graph/traversal.h"
#include "rewriter/graph/verifier.h"
#include "rewriter/ops/ops.h"

namespace quantize {

absl::Status LowerImported(Graph& graph) {
  Prune(graph);
  RETURN_IF_ERROR(VerifyGraph(graph));
  RETURN_IF_ERROR(InferTypes(graph));
  PassContext context;
  RETURN_IF_ERROR(Simplify(graph, context));
  return RunPasses({&kLowerEightbit, 1}, graph, context).status();
}

absl::StatusOr<InferenceGraph> ToExecutable(const Model& model, const InferenceOptions& options) {
  ASSIGN_OR_RETURN(InferenceGraph inference, ToInference(model, options));
  if (IsImported(model.container)) RETURN_IF_ERROR(At(model.path.string(), LowerImported(inference.graph)));
  return inference;
}

}  // namespace quantize
