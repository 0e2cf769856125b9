#pragma once

#include <string>
#include <vector>

#include "passes/registry.h"

namespace quantize {

// The flags of TensorFlow's transform_graph.
struct TransformGraphOptions {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  // Such as `strip_unused_nodes(type=float, shape="1,299,299,3") fold_constants(ignore_errors=true)`.
  std::string transforms;
};

// Applies that tool's transforms to the graph as it is, and does not verify the result. Adds to `report` its notes and
// the nodes that were left alone.
absl::StatusOr<Graph> TransformGraph(const Graph& graph, const TransformGraphOptions& options, Report& report);

// The transforms, each with the arguments that it takes.
std::vector<PassDescription> ListGraphTransforms();

}  // namespace quantize
