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

}  // namespace quantize
