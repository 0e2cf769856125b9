#pragma once

#include <string>
#include <vector>

#include "passes/inference/evaluator.h"
#include "passes/inference/to_inference.h"
#include "rewriter/graph/traversal.h"

// The steps of ToInference, each in a file of its own. Those that return a bool say whether they changed the graph.
// They leave the nodes that fall out of use in place, since a later step may learn from them.
namespace quantize::inference {

using Notes = std::vector<std::string>;

// Inlines calls, and lowers If, Case and While to Switch and Merge. Each such node becomes an IdentityN of its results.
// One that cannot be expanded stays as it is; CheckNoCallsRemain says why.
// Where several calls would give their nodes the same names, those that `wanted` depends on get them.
bool InlineCalls(Graph& graph, const std::vector<const Node*>& wanted = {});
absl::Status CheckNoCallsRemain(const Graph& graph);

// Lets the readers of each IdentityN read its inputs, so that none waits for the values of the others.
bool BypassIdentityN(Graph& graph);

// Keeps only the control edges that place a node in a branch or loop, or fill a lookup table before it is read.
bool DropControlEdges(Graph& graph);
void FillTablesBeforeUse(Graph& graph);

// Makes every variable a VariableV2 whose value, not a handle or a reference, flows to its readers.
void ReadVariablesByValue(Graph& graph);

// What the user's own values did to the training switches.
enum class SwitchChoice { kNone, kInference, kTraining };
struct SwitchResult {
  bool changed = false;
  SwitchChoice by_user = SwitchChoice::kNone;
};

// Fixes each condition that chooses between training and inference, but for the `pinned` nodes.
SwitchResult SetTrainingSwitches(Graph& graph, const NodeSet& pinned, Notes& notes);

// Removes the branches that are never taken, and conditionals whose sides are the same.
absl::StatusOr<bool> FoldBranches(Graph& graph, const Evaluator::Source& source = {});

// A variable that training keeps as the average of a statistic of the batch.
struct MovingAverage {
  const Node* variable;
  // As the update reads it.
  Value statistic;
  // The node that computed it, for messages.
  std::string layer;
};

std::vector<MovingAverage> FindMovingAverages(const Graph& graph);
// Returns the nodes that computed a statistic until now.
std::vector<const Node*> UseMovingAverages(Graph& graph, const std::vector<MovingAverage>& averages);

// Fails if a pruned graph takes the variance of its batch about a stored mean.
absl::Status CheckVariancesAreStored(const std::vector<MovingAverage>& averages);

// Removes dropout in all its spellings, and replaces Gaussian noise on activations by its mean.
bool RemoveDropout(Graph& graph, const Evaluator::Source& source, Notes& notes);

// Makes a model whose layers are half, bfloat16 or double compute in float. Its inputs keep their types.
bool ComputeInFloat(Graph& graph, Notes& notes);

// Leaves the first axis of the inputs free, if the graph can then treat any number of samples alike.
bool FreeBatchAxis(Graph& graph, Notes& notes);

// Sets the mean and variance of each BatchNorm, where they are among the frozen `variables`, to those of one batch.
absl::Status SettleStatistics(Graph& graph, const std::vector<std::string>& variables, const BatchSource& source,
                              Notes& notes);

}  // namespace quantize::inference
