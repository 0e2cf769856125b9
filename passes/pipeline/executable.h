#pragma once

#include "passes/inference/to_inference.h"

namespace quantize {

// Turns the graph of a TensorFlow Lite or ONNX file, with its inputs and outputs set, into eightbit recipes on the same
// grids, which the engine runs in integers.
absl::Status LowerImported(Graph& graph);

// The graph that runs a model: its inference graph, lowered if it was imported.
absl::StatusOr<InferenceGraph> ToExecutable(const Model& model, const InferenceOptions& options);

}  // namespace quantize
