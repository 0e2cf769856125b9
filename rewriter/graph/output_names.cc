#include <algorithm>
#include <map>

#include "rewriter/graph/graph.h"

namespace quantize {
namespace {

// The outputs that go by one node name, keyed by the port in their name.
using OutputsByPort = std::map<int, Value>;

bool CanTakeName(const Graph& graph, const OutputsByPort& outputs, const std::map<std::string, OutputsByPort>& named) {
  const Node* node = outputs.begin()->second.node;
  const bool is_input = std::ranges::contains(graph.inputs(), node);
  const auto owner = named.find(node->name());
  const bool names_another_output = owner != named.end() && owner->second.begin()->second.node == node;
  return !is_input && !names_another_output;
}

const Node& AddForwarder(Graph& graph, const std::string& name, const OutputsByPort& outputs) {
  std::vector<Value> inputs(outputs.rbegin()->first + 1, outputs.begin()->second);
  for (const auto& [port, value] : outputs) inputs[port] = value;
  std::vector<DType> dtypes;
  std::vector<TensorType> types;
  for (const Value input : inputs) {
    dtypes.push_back(input.dtype());
    types.push_back(input.type());
  }
  const Node& forwarder = inputs.size() == 1 ? graph.Add({name, "Identity", {{"T", dtypes[0]}}}, inputs)
                                             : graph.Add({name, "IdentityN", {{"T", dtypes}}}, inputs);
  graph.SetOutputTypes(forwarder, std::move(types));
  return forwarder;
}

}  // namespace

void RestoreOutputNames(Graph& graph) {
  std::map<std::string, OutputsByPort> named;
  for (const Output& output : graph.outputs()) {
    const auto [name, port] = SplitValueName(output.name);
    named[std::string(name)][port] = output.value;
  }
  for (const auto& [name, outputs] : named) {
    const Node* node = outputs.begin()->second.node;
    const bool ports_agree = std::all_of(outputs.begin(), outputs.end(),
                                         [&](const auto& entry) { return entry.second == node->output(entry.first); });
    if (ports_agree && node->name() == name) continue;
    graph.Rename(ports_agree && CanTakeName(graph, outputs, named) ? *node : AddForwarder(graph, name, outputs), name);
  }
  std::vector<Output> outputs = graph.outputs();
  for (Output& output : outputs) {
    const auto [name, port] = SplitValueName(output.name);
    output.value = graph.Find(name)->output(port);
  }
  graph.SetOutputs(std::move(outputs));
}

}  // namespace quantize
