#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "passes/inference/steps.h"

namespace quantize::inference {

// The values of a model's variables. Nothing is opened until one is asked for.
class Weights {
 public:
  enum class Kind { kCheckpoint, kRandom, kZero };

  // `graph` is the model's, with its variables read by value and its initializers still in it.
  Weights(const Model& model, const InferenceOptions& options, Kind kind, const Graph& graph);
  Weights(const Weights&) = delete;

  // Gives an Evaluator the variables that can be read.
  Evaluator::Source AsSource();

  // Turns every variable into a Const, and returns their names.
  absl::StatusOr<std::vector<std::string>> Freeze(Graph& graph, Notes& notes);

  // Fails if training changed the `frozen` variables but left an average as it was initialized.
  absl::Status CheckAveragesWereUpdated(const Graph& graph, const std::vector<std::string>& frozen,
                                        const std::vector<MovingAverage>& averages);

 private:
  absl::StatusOr<Tensor> Read(const Node& variable);
  absl::StatusOr<Tensor> ReadSaved(const Node& variable);
  absl::StatusOr<Tensor> Invent(const Node& variable);
  absl::Status OpenCheckpoint(const Node& variable);
  // Nothing if there is no initializer, or if it is random and the weights are not.
  std::optional<Tensor> InitialValue(const Node& variable);
  // The key of the variable's exponential moving average; empty if the checkpoint has none.
  std::string AverageKey(const VariableSource& source) const;
  absl::Status DescribeCheckpoint(const std::vector<const Node*>& variables, Notes& notes) const;

  const Model& model_;
  const InferenceOptions& options_;
  Kind kind_;
  std::unique_ptr<Checkpoint> checkpoint_;
  Graph initializers_;
  std::optional<Evaluator> initial_values_;
};

}  // namespace quantize::inference
