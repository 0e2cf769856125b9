#include "passes/inference/caveats.h"

#include "passes/inference/data_flow.h"

namespace quantize::inference {

void NoteCarriedState(const Graph& graph, const std::vector<MovingAverage>& averages, Notes& notes) {
  NodeSet is_state = Ancestors(graph, NodesOf(graph.output_values()));
  const NodeSet is_needed = is_state;
  for (const MovingAverage& average : averages) is_state[*average.variable] = false;
  const NodeSet from_layers =
      ValueDescendants(graph, NodesWhere(graph, [&](const Node& node) { return IsLayerOp(node) && is_needed[node]; }));
  for (const Node* update : graph.nodes()) {
    if (!update->IsAnyOf({"Assign", "AssignVariableOp"}) || update->num_inputs() != 2) continue;
    const Node& variable = *Origin(update->input(0)).node;
    if (!is_state[variable] || !from_layers[*update->input(1).node] || FeedsQuantizerRange(variable)) continue;
    notes.push_back(absl::StrFormat(
        "The variable '%s' carried state from one call to the next; every call now starts from its saved value.",
        variable.name()));
    return;
  }
}

void NoteWhatVaries(const Graph& graph, Notes& notes) {
  if (const std::vector<const Node*> random = NodesWhere(graph, IsRandom); !random.empty()) {
    notes.push_back(absl::StrFormat("The result is still random, through %s.", random[0]->label()));
  }
  const auto mixes_samples = [](const Node& node) { return UsesBatchStatistics(node) && !IsLayerNorm(node); };
  if (const std::vector<const Node*> norms = NodesWhere(graph, mixes_samples); !norms.empty()) {
    notes.push_back(absl::StrFormat("No moving statistics were found for %s; it normalizes with those of its batch.",
                                    norms[0]->label()));
  }
}

}  // namespace quantize::inference
