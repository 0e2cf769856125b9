#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "passes/pass.h"
#include "rewriter/formats/model.h"
#include "rewriter/formats/output_marks.h"

namespace quantize {

// Gives one batch of data for the inputs of a graph, in their order.
using BatchSource = std::function<absl::StatusOr<std::vector<Tensor>>(const Graph& graph)>;

struct InferenceOptions {
  // A prefix or a folder. By default, the checkpoint beside the model.
  std::string checkpoint;
  // Takes each variable's exponential moving average, where the checkpoint has one.
  bool use_ema = false;
  // Evaluates the graph's initializers with a fixed seed, and reads no checkpoint.
  bool random_weights = false;
  // What random weights settle their moving statistics on. By default, synthetic samples.
  BatchSource settling_batch;

  std::string signature;
  // "node", "node:port" or a key of the signature. Empty lists are discovered.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  // By input name; -1 leaves an axis as it is.
  std::map<std::string, Dims> input_shapes;
  // Fixes a placeholder, variable or constant, by name, to a value as typed: "false", "0.5", "1,2,3".
  std::map<std::string, std::string> set_values;
};

// An input or output of the inference graph.
struct Endpoint {
  // Its name in the inference graph.
  std::string name;
  // The tensor of the source graph that it stands for: "node" or "node:port".
  std::string source;
};

struct InferenceGraph {
  // Frozen, pruned, typed and free of calls, with its inputs and outputs set and named.
  Graph graph;
  // What was chosen on the user's behalf, one sentence each.
  std::vector<std::string> notes;
  // In the order of graph.inputs() and graph.outputs().
  std::vector<Endpoint> inputs;
  std::vector<Endpoint> outputs;
};

// Makes the graph that computes a model's predictions. One that is already frozen keeps all its values.
absl::StatusOr<InferenceGraph> ToInference(const Model& model, const InferenceOptions& options = {});

// The same with no need of a checkpoint, for looking at a model's inputs, outputs and layers: every variable is zero.
absl::StatusOr<InferenceGraph> ToInferenceWithoutWeights(const Model& model, const InferenceOptions& options = {});

// The tensor of `source` that a value of its inference graph stands for; null for one that was made on the way or that
// lay inside a function. Nodes keep their names, and a frozen variable is a Const with the variable's name.
Value SourceOf(Value value, const InferenceGraph& inference, const Graph& source);

// The steps that need neither options nor a checkpoint, in an order that works.
std::span<const Pass> InferencePasses();

}  // namespace quantize
