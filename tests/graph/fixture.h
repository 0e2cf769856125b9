#pragma once

#include <string>
#include <vector>

#include "absl/strings/str_split.h"
#include "rewriter/graph/printer.h"
#include "tests/support/status_matchers.h"

namespace quantize {

// Each line is "name Op input input ...".
inline absl::StatusOr<Graph> LinkLines(const std::vector<std::string>& lines) {
  std::vector<NodeSpec> specs;
  for (const std::string& line : lines) {
    const std::vector<std::string> words = absl::StrSplit(line, ' ');
    specs.push_back({{words[0], words[1]}, {words.begin() + 2, words.end()}});
  }
  return Graph::FromSpecs(std::move(specs));
}

// The same, with the Placeholders as inputs.
inline Graph GraphOf(const std::vector<std::string>& lines, const std::vector<std::string>& output_names) {
  Graph graph = LinkLines(lines).value();
  std::vector<const Node*> inputs = graph.nodes();
  std::erase_if(inputs, [](const Node* node) { return !node->Is("Placeholder"); });
  graph.SetInputs(std::move(inputs));
  std::vector<Output> outputs;
  for (const std::string& name : output_names) outputs.push_back({name, graph.FindValue(name).value()});
  graph.SetOutputs(std::move(outputs));
  return graph;
}

inline std::string LineOf(const Graph& graph, absl::string_view name) {
  const Node* node = graph.Find(name);
  return node == nullptr ? "absent" : PrintNode(*node);
}

}  // namespace quantize
