#include "passes/pipeline/report.h"

namespace quantize {

std::vector<TensorReport> DescribeInputs(const Graph& graph) {
  std::vector<TensorReport> inputs;
  for (const Node* input : graph.inputs()) inputs.push_back({input->name(), input->output().type()});
  return inputs;
}

std::vector<TensorReport> DescribeOutputs(const Graph& graph) {
  std::vector<TensorReport> outputs;
  for (const Output& output : graph.outputs()) outputs.push_back({output.name, output.value.type()});
  return outputs;
}

int64_t ConstantBytes(const Graph& graph) {
  int64_t bytes = 0;
  for (const Node* node : graph.nodes()) {
    if (const Tensor* constant = node->output().constant()) bytes += static_cast<int64_t>(constant->byte_size());
  }
  return bytes;
}

}  // namespace quantize
