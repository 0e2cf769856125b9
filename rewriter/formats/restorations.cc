#include "rewriter/formats/restorations.h"

namespace quantize {
namespace {

Value SkipIdentities(Value value, const Graph& graph) {
  for (int i = 0; i < graph.size() && value && value.node->IsAnyOf({"Identity", "Cast"}); ++i) {
    value = value.node->input(0);
  }
  return value;
}

std::string StringAt(Value value, int index) {
  const Tensor* strings = value.constant();
  const bool exists = strings != nullptr && strings->dtype() == DType::kString && index < strings->size();
  return exists ? strings->data<std::string>()[index] : "";
}

}  // namespace

std::vector<Restoration> FindRestorations(const Graph& graph) {
  std::vector<Restoration> found;
  for (const Node* node : graph.nodes()) {
    if (!node->IsAnyOf({"Assign", "AssignVariableOp"})) continue;
    const Value variable = SkipIdentities(node->input(0), graph);
    const Value restored = SkipIdentities(node->input(1), graph);
    if (!variable || !restored || !restored.node->IsAnyOf({"RestoreV2", "RestoreSlice", "Restore"})) continue;
    VariableSource source{StringAt(restored.node->input(1), restored.port),
                          StringAt(restored.node->input(2), restored.port)};
    if (!source.key.empty()) found.push_back({node, restored.node, variable.node, std::move(source)});
  }
  return found;
}

}  // namespace quantize
