#include "passes/pass.h"

#include "rewriter/graph/traversal.h"
#include "rewriter/graph/verifier.h"
#include "rewriter/ops/ops.h"

namespace quantize {

absl::StatusOr<bool> ApplyRule(Graph& graph, PassContext& context, Rule rule) {
  bool changed = false;
  for (const Node* node : TopologicalOrder(graph)) {
    if (node->is_removed()) continue;
    Patch patch(*node);
    Outcome outcome = rule(*node, patch);
    if (outcome.rewritten) {
      RETURN_IF_ERROR(ApplyPatch(graph, std::move(patch)));
      changed = true;
    } else if (!outcome.reason.empty()) {
      context.declined.push_back({context.current_pass, node->name(), std::move(outcome.reason)});
    }
  }
  return changed;
}

absl::Status ApplyPatch(Graph& graph, Patch patch) {
  for (const Node* node : std::move(patch).ApplyTo(graph)) RETURN_IF_ERROR(InferNodeTypes(graph, *node));
  return absl::OkStatus();
}

absl::StatusOr<bool> RunPasses(std::span<const Pass> passes, Graph& graph, PassContext& context) {
  bool any_changed = false;
  for (const Pass& pass : passes) {
    context.current_pass = std::string(pass.name);
    ASSIGN_OR_RETURN(const bool changed, At(context.current_pass, pass.run(graph, context)));
    if (!changed) continue;
    any_changed = true;
    RETURN_IF_ERROR(At("after " + context.current_pass, VerifyGraph(graph)));
    RETURN_IF_ERROR(At("after " + context.current_pass, InferTypes(graph)));
  }
  return any_changed;
}

absl::StatusOr<bool> RunPassesToFixpoint(std::span<const Pass> passes, Graph& graph, PassContext& context) {
  // Every round leaves a correct graph, so stopping early loses only an optimization.
  constexpr int kMostRounds = 50;
  const size_t earlier_remarks = context.declined.size();
  for (int round = 0; round < kMostRounds; ++round) {
    context.declined.resize(earlier_remarks);
    ASSIGN_OR_RETURN(const bool changed, RunPasses(passes, graph, context));
    if (!changed) return round > 0;
  }
  return true;
}

}  // namespace quantize
