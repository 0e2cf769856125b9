#pragma once

#include <memory>
#include <string>
#include <vector>

#include "rewriter/graph/graph.h"

namespace quantize::simplify {

// What a value of the looping graph is in the straight one, in the current iteration.
struct Traced {
  Value value;
  // Those of a TensorArray or TensorList, which leaves no node of its own; null where none was set.
  std::shared_ptr<std::vector<Value>> elements;

  // It lies in a branch that is not taken.
  bool is_dead() const { return !value && elements == nullptr; }
};

// Builds the straight graph. Small results of constants, such as a loop's counter, are computed at once.
class Trace {
 public:
  Graph& graph() { return graph_; }
  // Names the nodes that follow.
  void MoveTo(std::string name) { name_ = std::move(name); }

  absl::StatusOr<std::vector<Value>> Copy(NodeInfo info, std::vector<Value> inputs);
  absl::StatusOr<std::vector<Value>> Add(absl::string_view op, std::vector<Value> inputs, Attrs attrs);
  absl::StatusOr<Value> Constant(Tensor tensor);

 private:
  Graph graph_;
  std::string name_;
};

bool IsContainerOp(const Node& node);

// Does to the elements what a TensorArray or TensorList op would. Sizes and indices must be known.
absl::StatusOr<std::vector<Traced>> TraceContainerOp(const Node& node, const std::vector<Traced>& inputs, Trace& trace);

}  // namespace quantize::simplify
