#pragma once

#include <string>
#include <vector>

#include "passes/inference/steps.h"

namespace quantize::inference {

// Makes plain Placeholder nodes of a function's _Arg nodes and of the placeholders of old producers, and Identity nodes
// of _Retval nodes. Returns the latter in the order of their indices.
std::vector<const Node*> NormalizeEndpoints(Graph& graph);

// Fixes a node to a value as the user typed it.
absl::Status SetValue(Graph& graph, Value target, const std::string& text);

// Lets each PlaceholderWithDefault that is left give its default.
void UseDefaults(Graph& graph);

// Gives an input the sizes in `dims` that are not -1.
absl::Status SetInputShape(Graph& graph, const Node& input, const Dims& dims);

// The placeholders that stand where the graph was cut, and the names that they are to have.
class Feeds {
 public:
  explicit Feeds(Graph& graph) : graph_(graph), pipeline_(graph) {}

  // Returns the placeholder that now gives `value`. An empty name keeps that of the value.
  absl::StatusOr<const Node*> Cut(Value value, const std::string& name = "");
  // Cuts at every queue and iterator.
  absl::Status CutPipelines();
  // Cuts where random tensors stand in for data. The graph must be pruned.
  absl::Status CutRandomSources();

  const NodeSet& pipeline() const { return pipeline_; }
  // Gives the graph's inputs their final names.
  std::vector<Endpoint> NameInputs();

 private:
  Graph& graph_;
  NodeSet pipeline_;
  absl::flat_hash_map<const Node*, Endpoint> endpoints_;
};

}  // namespace quantize::inference
