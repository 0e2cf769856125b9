// Updates, asserts and summaries hang on control edges, and go with them. An edge that also placed its node in a branch
// or loop is replaced by one from the pivot of that scope.
#include "passes/inference/data_flow.h"
#include "passes/inference/scopes.h"
#include "passes/inference/steps.h"

namespace quantize::inference {
namespace {

bool FillsTable(const Node& node) {
  return node.num_inputs() > 0 &&
         (node.op().starts_with("InitializeTable") || node.op().starts_with("LookupTableImport"));
}

bool IsPivot(const Node& node, const Scope& scope) {
  return scope.pivot.node == &node || (node.Is("Identity") && node.input(0) == scope.pivot);
}

class PivotNodes {
 public:
  explicit PivotNodes(Graph& graph) : graph_(graph) {}

  // A control edge cannot leave one port of a Switch, so a branch needs an Identity.
  const Node& Of(const Scope& scope) {
    const Value pivot = scope.pivot;
    if (!scope.is_branch()) return *pivot.node;
    const Node*& identity = identities_[pivot];
    if (identity != nullptr) return *identity;
    for (const Node* reader : pivot.readers()) {
      if (reader->Is("Identity") && reader->control_inputs().empty()) return *(identity = reader);
    }
    const Attrs attrs = {{"T", pivot.node->attr<DType>("T")}};
    return *(identity = AddOp(graph_, pivot.node->name() + "/pivot", "Identity", {pivot}, attrs).node);
  }

 private:
  Graph& graph_;
  absl::flat_hash_map<Value, const Node*> identities_;
};

}  // namespace

bool DropControlEdges(Graph& graph) {
  const Scopes scopes(graph);
  PivotNodes pivots(graph);
  bool changed = false;
  for (const Node* node : TopologicalOrder(graph)) {
    std::vector<const Node*> kept;
    const Scope* needed = &scopes.DeepestOfInputs(*node);
    const int placed_depth = needed->depth;
    for (const Node* control : node->control_inputs()) {
      const Scope& scope = scopes.Of(*control);
      if (FillsTable(*control) || (scope.depth > 0 && IsPivot(*control, scope))) {
        kept.push_back(control);
      } else if (scope.depth > needed->depth) {
        needed = &scope;
      }
    }
    if (kept == node->control_inputs()) continue;
    graph.ClearControlInputs(*node);
    if (needed->depth > placed_depth) kept.push_back(&pivots.Of(*needed));
    for (const Node* control : kept) graph.AddControlEdge(*control, *node);
    changed = true;
  }
  return changed;
}

// A frozen graph has no step in which to run initializers. TensorFlow lets a table be filled again with the same
// entries.
void FillTablesBeforeUse(Graph& graph) {
  const auto reads_feed = ValueDescendants(graph, NodesWhere(graph, IsPlaceholder));
  for (const Node* filler : NodesWhere(graph, FillsTable)) {
    const Value table = Origin(filler->input(0));
    if (reads_feed[*filler] || !table.node->op().starts_with("HashTable")) continue;
    const NodeSet before = Ancestors(graph, {filler});
    for (const Node* reader : table.readers()) {
      if (!before[*reader] && !FillsTable(*reader)) graph.AddControlEdge(*filler, *reader);
    }
  }
}

}  // namespace quantize::inference
