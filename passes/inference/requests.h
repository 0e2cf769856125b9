#pragma once

#include <string>
#include <vector>

#include "passes/inference/steps.h"

namespace quantize::inference {

// The inputs and outputs that are asked for by name: by the user, else by the model's signature.
class Requests {
 public:
  static absl::StatusOr<Requests> For(const Model& model, const InferenceOptions& options, Notes& notes);

  // An input's name is empty if it keeps its own.
  const std::vector<Endpoint>& inputs() const { return inputs_; }
  const std::vector<Endpoint>& outputs() const { return outputs_; }
  // The tensor that a key of the signature's inputs stands for; any other name is returned as it is.
  std::string InputTensor(const std::string& name) const;
  // As Graph::FindValue(), but a failure suggests the signature's keys too.
  absl::StatusOr<Value> FindValue(const Graph& graph, const std::string& name) const;

 private:
  Signature signature_;
  std::vector<Endpoint> inputs_;
  std::vector<Endpoint> outputs_;
};

// The outputs that this library marked when it wrote the graph, in their order.
std::vector<Value> MarkedOutputs(const Graph& graph);

}  // namespace quantize::inference
