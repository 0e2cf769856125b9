#pragma once

#include <vector>

#include "rewriter/graph/traversal.h"

// Questions about a training graph, answered by data flow and never by names.
namespace quantize::qat {

// The variable of which `value` is a copy, in any branch or frame; else null.
const Node* VariableBehind(Value value);

// The nodes that read the variable or a copy of its value, but for those copies.
std::vector<const Node*> ReadersOfVariable(const Node& variable);

// The assignment that initializes a variable; null if it has none.
const Node* InitializerOf(const Node& variable);

// The nodes that apply or collect gradients. `layers` read their weights at input 1.
std::vector<const Node*> FindOptimizerWrites(const Graph& graph, const std::vector<const Node*>& layers);

// One way to train: what a train op runs.
struct TrainStep {
  // A node that runs exactly when the step does, and may wait for further nodes.
  const Node* anchor;
  NodeSet runs;
};

// Empty for a graph without a backward pass.
std::vector<TrainStep> FindTrainSteps(const Graph& graph, const std::vector<const Node*>& layers);

// The nodes that could run along with `step`: they need no further input and have no effect.
NodeSet RunnableWith(const Graph& graph, const TrainStep& step);

}  // namespace quantize::qat
