#include "passes/inference/data_flow.h"
#include "passes/inference/steps.h"

namespace quantize {
namespace inference {
namespace {

using Step = absl::StatusOr<bool> (*)(Graph& graph, Notes& notes);

// Runs a step, then drops what it left unused.
template <Step kStep>
absl::StatusOr<bool> AsPass(Graph& graph, PassContext& /*context*/) {
  Notes notes;
  ASSIGN_OR_RETURN(const bool changed, kStep(graph, notes));
  if (changed) Prune(graph);
  return changed;
}

absl::StatusOr<bool> Inline(Graph& graph, Notes& /*notes*/) {
  if (!InlineCalls(graph)) return false;
  BypassIdentityN(graph);
  DropControlEdges(graph);
  return true;
}

absl::StatusOr<bool> Switches(Graph& graph, Notes& notes) {
  return SetTrainingSwitches(graph, NodeSet(graph), notes).changed;
}
absl::StatusOr<bool> Branches(Graph& graph, Notes& /*notes*/) { return FoldBranches(graph); }
absl::StatusOr<bool> AllAverages(Graph& graph, Notes& /*notes*/) {
  return !UseMovingAverages(graph, FindMovingAverages(graph)).empty();
}
absl::StatusOr<bool> ControlEdges(Graph& graph, Notes& /*notes*/) { return DropControlEdges(graph); }
absl::StatusOr<bool> Dropout(Graph& graph, Notes& notes) { return RemoveDropout(graph, {}, notes); }
absl::StatusOr<bool> Floats(Graph& graph, Notes& notes) { return ComputeInFloat(graph, notes); }
absl::StatusOr<bool> BatchAxis(Graph& graph, Notes& notes) { return FreeBatchAxis(graph, notes); }

constexpr Pass kPasses[] = {
    {"inline_calls", "Inlines functions, and lowers If, Case and While to Switch and Merge.", AsPass<Inline>},
    {"set_training_switches", "Sets each condition that chooses between training and inference.", AsPass<Switches>},
    {"fold_branches", "Removes the branches that are never taken.", AsPass<Branches>},
    {"use_moving_averages", "Lets BatchNorm in training mode use its moving statistics.", AsPass<AllAverages>},
    {"drop_control_edges", "Drops the updates and asserts that hang on control edges.", AsPass<ControlEdges>},
    {"remove_dropout", "Removes dropout and Gaussian noise.", AsPass<Dropout>},
    {"compute_in_float", "Turns half, bfloat16 and double layers into float ones.", AsPass<Floats>},
    {"free_batch_axis", "Leaves the batch size free if the graph allows it.", AsPass<BatchAxis>},
};

}  // namespace
}  // namespace inference

std::span<const Pass> InferencePasses() { return inference::kPasses; }

}  // namespace quantize
