#pragma once

#include <span>
#include <vector>

#include "rewriter/graph/graph.h"

namespace quantize {

// How an op behaves under quantization.
enum class QuantRole {
  // It has no integer form.
  kFloat,
  // Conv2D, DepthwiseConv2dNative and MatMul: data in input 0, weights in input 1.
  kLayer,
  // Each output element depends on the same element of each input, after broadcasting.
  kElementwise,
  // Each output element is a copy of an element of input 0, or padding; the other inputs say which.
  kMovement,
  kConcat,
  kMaxPool,
  kAveragePool,
  kMean,
  kFakeQuant,
  // It reads only the shape of its input.
  kShapeOnly,
};

struct OpTraits {
  bool known = false;
  // Evaluate() handles it.
  bool evaluable = false;
  // Its result depends on more than its inputs, or it has a side effect. Assumed of an unknown op.
  bool stateful = true;
  // Switch, Merge, Enter, Exit, NextIteration, LoopCond and their kin.
  bool control_flow = false;
  QuantRole role = QuantRole::kFloat;
};

OpTraits TraitsOf(const Node& node);

// Sets the output types of every node, and fails, naming the node, where inputs or attributes do not fit its op.
// An unknown op gets what its attributes reveal.
absl::Status InferTypes(Graph& graph);
// The same for one node, from the types its inputs have now.
absl::Status InferNodeTypes(Graph& graph, const Node& node);

// The reference meaning of a node. Fails with kUnimplemented if it is not evaluable.
absl::StatusOr<std::vector<Tensor>> Evaluate(const Node& node, std::span<const Tensor> inputs);

}  // namespace quantize
