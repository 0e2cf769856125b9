#pragma once

#include <array>
#include <deque>

#include "rewriter/graph/traversal.h"

namespace quantize::inference {

// A branch of a Switch, or the frame of a loop.
struct Scope {
  // Null outside all branches and loops.
  const Scope* parent = nullptr;
  // Alive exactly when the scope is: a port of a Switch, an Enter, or the Merge of a loop.
  Value pivot;
  int depth = 0;
  bool in_loop = false;

  bool is_branch() const { return pivot && pivot.node->IsAnyOf({"Switch", "RefSwitch"}); }
};

// The innermost scope of each value of a graph, as it is now.
class Scopes {
 public:
  explicit Scopes(const Graph& graph);
  Scopes(const Scopes&) = delete;

  const Scope& Of(Value value) const { return *by_port_[*value.node][value.port == 1]; }
  // The scope of the control edges that leave the node.
  const Scope& Of(const Node& node) const;
  const Scope& DeepestOfInputs(const Node& node) const;

 private:
  void Place(const Node& node);
  const Scope* Open(const Scope& parent, Value pivot, bool is_frame);

  std::deque<Scope> scopes_;
  NodeMap<std::array<const Scope*, 2>> by_port_;
};

}  // namespace quantize::inference
