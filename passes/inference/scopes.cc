#include "passes/inference/scopes.h"

#include "passes/inference/data_flow.h"
#include "rewriter/graph/loop_ops.h"

namespace quantize::inference {
namespace {

const Scope& Parent(const Scope& scope) { return scope.parent != nullptr ? *scope.parent : scope; }

const Scope& OutsideFrame(const Scope& inner) {
  const Scope* scope = &inner;
  while (scope->is_branch()) scope = scope->parent;
  return Parent(*scope);
}

}  // namespace

Scopes::Scopes(const Graph& graph) : scopes_(1), by_port_(graph, {&scopes_.front(), &scopes_.front()}) {
  for (const Node* node : TopologicalOrder(graph)) Place(*node);
}

const Scope& Scopes::Of(const Node& node) const {
  const Scope& scope = Of(node.output());
  return scope.is_branch() && scope.pivot.node == &node ? *scope.parent : scope;
}

const Scope& Scopes::DeepestOfInputs(const Node& node) const {
  const Scope* deepest = &scopes_.front();
  for (const Value input : node.inputs()) {
    const bool is_back_edge = IsNextIteration(*input.node);
    if (!is_back_edge && Of(input).depth > deepest->depth) deepest = &Of(input);
  }
  return *deepest;
}

void Scopes::Place(const Node& node) {
  const Scope* scope = &DeepestOfInputs(node);
  for (const Node* control : node.control_inputs()) {
    if (Of(*control).depth > scope->depth) scope = &Of(*control);
  }
  if (node.IsAnyOf({"Switch", "RefSwitch"})) {
    by_port_[node] = {Open(*scope, node.output(0), false), Open(*scope, node.output(1), false)};
    return;
  }
  if (node.IsAnyOf({"Enter", "RefEnter"})) {
    scope = Open(*scope, node.output(), true);
  } else if (IsLoopMerge(node)) {
    scope = Open(Parent(*scope), node.output(), true);
  } else if (IsMerge(node) && scope->is_branch()) {
    scope = scope->parent;
  } else if (node.IsAnyOf({"Exit", "RefExit"})) {
    scope = &OutsideFrame(*scope);
  }
  by_port_[node] = {scope, scope};
}

const Scope* Scopes::Open(const Scope& parent, Value pivot, bool is_frame) {
  return &scopes_.emplace_back(Scope{&parent, pivot, parent.depth + 1, parent.in_loop || is_frame});
}

}  // namespace quantize::inference
