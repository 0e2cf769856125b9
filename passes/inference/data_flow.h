#pragma once

#include <vector>

#include "rewriter/graph/traversal.h"

// What the steps of this stage ask of a training graph, and the small edits they share.
namespace quantize::inference {

bool IsVariable(const Node& node);
bool IsPlaceholder(const Node& node);
// It writes to the variable in its first input.
bool IsUpdate(const Node& node);
bool IsRandom(const Node& node);
bool IsFusedBatchNorm(const Node& node);
bool UsesBatchStatistics(const Node& node);
// A fused BatchNorm over a reshaped tensor whose batch is 1, which is how Keras normalizes each sample.
bool IsLayerNorm(const Node& node);
bool IsQuantizer(const Node& node);
// A Select whose condition may be a single value.
bool SelectsAsWhole(const Node& node);
// A convolution, matrix product, lookup or recurrent cell: an op that is a layer if it is given weights.
bool IsLayerOp(const Node& node);
bool IsLoopMerge(const Node& node);

// The value that `value` is a copy of, in the same branch and frame.
Value SkipIdentities(Value value);
// The same across the borders of branches and frames.
Value Origin(Value value);
// The same across changes of shape and type too.
Value SkipLayoutAndCasts(Value value);

// The readers of `node` and of its copies, reshapes and casts, but for those themselves.
std::vector<Use> UsesOfCopies(const Node& node);
bool FeedsQuantizerRange(const Node& node);

std::vector<const Node*> NodesWhere(const Graph& graph, NodePredicate predicate);
// `roots` and the nodes that depend on their elements, not just on their shapes.
NodeSet ValueDescendants(const Graph& graph, const std::vector<const Node*>& roots);
// `roots` and all that they depend on.
NodeSet Ancestors(const Graph& graph, const std::vector<const Node*>& roots);

// Types every node that can be typed. A training graph may hold others, in parts that are about to be dropped.
void InferTypesWherePossible(Graph& graph);

// These keep the node's name, readers and control inputs.
void MakeIdentity(Graph& graph, const Node& node, Value input, DType dtype);
void MakeConst(Graph& graph, const Node& node, Tensor value);

Value AddOp(Graph& graph, std::string name, std::string op, std::vector<Value> inputs, Attrs attrs);
// An int32 vector.
Value AddIndices(Graph& graph, absl::string_view name, const Ints& values);
Value AddCast(Graph& graph, std::string name, Value value, DType from, DType to);
Tensor Filled(DType dtype, const Dims& dims, double value);

}  // namespace quantize::inference
