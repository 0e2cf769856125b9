#include "passes/simplify/scopes.h"

#include <algorithm>

#include "passes/simplify/queries.h"
#include "rewriter/graph/loop_ops.h"

namespace quantize::simplify {
namespace {

bool Contains(const std::vector<Branch>& branches, const Branch& branch) {
  return std::ranges::contains(branches, branch);
}

Value PredicateOf(const Node& branching) {
  Value predicate = branching.input(1);
  while (predicate && predicate.node->Is("Identity")) predicate = predicate.node->input(0);
  return predicate;
}

bool IsWithin(const Frame* inner, const Frame* outer) {
  while (inner != nullptr && inner != outer) inner = inner->parent;
  return inner == outer;
}

}  // namespace

bool Scope::Implies(const Scope& outer) const {
  return (outer.frame == nullptr || outer.frame == frame) &&
         std::all_of(outer.branches.begin(), outer.branches.end(),
                     [&](const Branch& branch) { return Contains(branches, branch); });
}

void Scope::Join(const Scope& other) {
  if (frame == nullptr) frame = other.frame;
  for (const Branch& branch : other.branches) {
    if (!Contains(branches, branch)) branches.push_back(branch);
  }
}

Scopes::Scopes(const Graph& graph) : scopes_(graph) {
  for (const Node* node : TopologicalOrder(graph)) {
    scopes_[*node] = IsMerge(*node)                       ? OfMerge(*node)
                     : IsEnter(*node)                     ? OfEnter(*node)
                     : node->IsAnyOf({"Exit", "RefExit"}) ? OfExit(*node)
                                                          : OfInputs(*node);
  }
}

Scope Scopes::Of(Value value) const {
  Scope scope = Of(*value.node);
  if (IsSwitch(*value.node)) scope.Join({.branches = {{PredicateOf(*value.node), value.port}}});
  return scope;
}

Scope Scopes::OfInputs(const Node& reader, int skipped_input, const Node* skipped_control) const {
  Scope scope;
  for (int index = 0; index < reader.num_inputs(); ++index) {
    if (index != skipped_input) scope.Join(Of(reader.input(index)));
  }
  for (const Node* control : reader.control_inputs()) {
    if (control != skipped_control) scope.Join(Of(*control));
  }
  return scope;
}

bool Scopes::CanDetach(const Node& reader, int index) const {
  const Scope scope = Of(reader.input(index));
  return scope.is_root() || (!IsMerge(reader) && OfInputs(reader, index).Implies(scope));
}

// A Merge is alive if any input is, so only the conditions that all of them share remain.
Scope Scopes::OfMerge(const Node& merge) const {
  std::optional<Scope> shared;
  for (const Value input : merge.inputs()) {
    if (IsNextIteration(*input.node)) continue;
    const Scope scope = Of(input);
    if (!shared) shared = scope;
    std::erase_if(shared->branches, [&](const Branch& branch) { return !Contains(scope.branches, branch); });
  }
  return shared.value_or(Scope());
}

Scope Scopes::OfEnter(const Node& enter) {
  Scope scope = OfInputs(enter);
  Frame& frame = frames_[enter.attr<std::string>("frame_name")];
  frame.enter = &enter;
  if (frame.parent == nullptr && !IsWithin(scope.frame, &frame)) frame.parent = scope.frame;
  scope.frame = &frame;
  return scope;
}

Scope Scopes::OfExit(const Node& exit) const {
  Scope scope = OfInputs(exit);
  if (scope.frame == nullptr) return scope;
  std::erase_if(scope.branches, [&](const Branch& branch) {
    return branch.predicate && Of(*branch.predicate.node).frame == scope.frame;
  });
  scope.frame = scope.frame->parent;
  return scope;
}

}  // namespace quantize::simplify
