#pragma once

#include <string>
#include <vector>

#include "passes/pipeline/transform_graph/calls.h"
#include "passes/transform_graph.h"

namespace quantize::transform_graph {

// One transform at work. The graph need not be well typed, and declares neither inputs nor outputs.
struct Job {
  // The nodes that --inputs or --outputs name, as far as they exist.
  std::vector<const Node*> Named(const std::vector<std::string>& names) const;
  std::vector<const Node*> Endpoints() const;
  void Decline(const Node& node, std::string reason) {
    report.declined.push_back({call.name, node.name(), std::move(reason)});
  }

  Graph& graph;
  const TransformCall& call;
  const TransformGraphOptions& options;
  Report& report;
};

void NoteIfUnknown(const Graph& graph, absl::string_view place, const std::string& name, Report& report);

// Fails unless there are outputs and all exist. Removes what they do not depend on, but for the inputs.
absl::Status PruneToOutputs(Job& job);

// Runs passes of ours on the whole graph. They leave the `held` nodes and the inputs as they are, and do not look
// through them.
absl::Status RunOwnPasses(Job& job, const Pipeline& pipeline, std::vector<const Node*> held = {});

// edits.cc
absl::Status AddDefaultAttributes(Job& job);
absl::Status BackportConcat(Job& job);
absl::Status InsertLogging(Job& job);
absl::Status ObfuscateNames(Job& job);
absl::Status RemoveAttribute(Job& job);
absl::Status RemoveControlDependencies(Job& job);
absl::Status RemoveDevice(Job& job);
absl::Status RenameAttribute(Job& job);
absl::Status RenameNode(Job& job);
absl::Status RenameOp(Job& job);
absl::Status SetDevice(Job& job);
absl::Status SortByExecutionOrder(Job& job);

// pruning.cc
absl::Status RemoveNodes(Job& job);
absl::Status StripUnusedNodes(Job& job);

// folding.cc
absl::Status FlattenAtrousConv(Job& job);
absl::Status FoldConstants(Job& job);
absl::Status FuseConvolutions(Job& job, bool resizes, bool pads);

// eightbit.cc
absl::Status FreezeRequantizationRanges(Job& job);
absl::Status QuantizeNodes(Job& job);
absl::Status QuantizeWeights(Job& job);
absl::Status RoundWeights(Job& job);

// The prefix of each entry of the attribute `_class`, before the name of the node to be placed with.
inline constexpr absl::string_view kColocation = "loc:@";

}  // namespace quantize::transform_graph
