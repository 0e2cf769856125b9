#pragma once

#include <vector>

#include "rewriter/graph/traversal.h"

namespace quantize::inference {

// Which nodes of a graph belong to the forward pass, the losses and the backward pass, told by data flow alone.
struct GraphParts {
  explicit GraphParts(const Graph& graph);

  bool has_variables = false;
  // It has losses, metrics or gradients.
  bool trains = false;
  // Depends on a placeholder or a random source, if only for its shape.
  NodeSet from_data;
  NodeSet backward;
  // The nodes of the forward pass that apply weights to data.
  std::vector<const Node*> layers;
  // Its elements depend on those of a layer.
  NodeSet learned;
  // A layer reads it, or something that depends on it.
  NodeSet feeds_layer;
  // It compares with labels or measures an error, where another reduction may only serve a summary.
  NodeSet judges;
  // Part of a loss, a metric or the backward pass.
  NodeSet spent;
};

bool IsCrossEntropy(const Node& node);

}  // namespace quantize::inference
