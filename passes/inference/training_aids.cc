#include "passes/inference/training_aids.h"

#include <cmath>

#include "passes/inference/data_flow.h"
#include "passes/inference/evaluator.h"

namespace quantize::inference {

void BypassTrainingAids(Graph& graph) {
  for (const Node* node : graph.nodes()) {
    const Value kept = node->input(static_cast<int>(node->attr<int64_t>(kExportedInputAttr, -1)));
    if (kept) graph.ReplaceUses(node->output(), kept);
  }
}

void DropUntrainedQuantizers(Graph& graph, std::vector<std::string>& notes) {
  Evaluator evaluator;
  const std::vector<const Node*> untrained = NodesWhere(graph, [&](const Node& node) {
    return node.attr<bool>(kLearnsRangeAttr) && node.num_inputs() == 3 &&
           std::isnan(evaluator.FindScalar(node.input(2)).value_or(0));
  });
  if (untrained.empty()) return;
  notes.push_back(
      absl::StrFormat("%d activation ranges, such as that of '%s', were never trained and are left out; "
                      "training must run the train op, and in a graph without one, UPDATE_OPS.",
                      untrained.size(), untrained.front()->input(0).name()));
  for (const Node* quantizer : untrained) MakeIdentity(graph, *quantizer, quantizer->input(0), DType::kFloat);
}

}  // namespace quantize::inference
