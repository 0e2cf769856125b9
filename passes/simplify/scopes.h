#pragma once

#include <map>
#include <string>
#include <vector>

#include "rewriter/graph/traversal.h"

namespace quantize::simplify {

// One while loop.
struct Frame {
  // Null for an outermost loop.
  const Frame* parent = nullptr;
  // Any of the loop's Enter nodes.
  const Node* enter = nullptr;
};

// The side of a condition that a Switch port stands for.
struct Branch {
  Value predicate;
  int port = 0;

  bool operator==(const Branch&) const = default;
};

// Where a value lives: in which loop, and on which sides of which conditions.
struct Scope {
  // Null outside all loops.
  const Frame* frame = nullptr;
  std::vector<Branch> branches;

  bool is_root() const { return frame == nullptr && branches.empty(); }
  // Whatever runs in this scope runs only when and where `outer` does.
  bool Implies(const Scope& outer) const;
  // Makes this the scope of a node that also waits for something in `other`.
  void Join(const Scope& other);
};

// The scope of every value of a graph. A node that is added later counts as being in the root scope.
class Scopes {
 public:
  explicit Scopes(const Graph& graph);

  // Of a node's control output, and of its data outputs unless it is a Switch.
  const Scope& Of(const Node& node) const { return scopes_[node]; }
  Scope Of(Value value) const;
  // What the edges into `reader` impose on it, without data input `skipped_input` and control input `skipped_control`.
  Scope OfInputs(const Node& reader, int skipped_input = -1, const Node* skipped_control = nullptr) const;
  // Whether `reader` keeps its scope if that input becomes a plain constant.
  bool CanDetach(const Node& reader, int index) const;

 private:
  Scope OfMerge(const Node& merge) const;
  Scope OfEnter(const Node& enter);
  Scope OfExit(const Node& exit) const;

  std::map<std::string, Frame> frames_;
  NodeMap<Scope> scopes_;
};

}  // namespace quantize::simplify
