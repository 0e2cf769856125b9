#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "rewriter/graph/node.h"

namespace quantize::inference {

// Computes on demand the values that need no data. It works on an untyped graph, and visits each node once.
class Evaluator {
 public:
  // Asked about each node before its inputs are; gives the values of variables and the like.
  using Source = std::function<std::optional<Tensor>(const Node&)>;

  explicit Evaluator(Source source = {}) : source_(std::move(source)) {}

  // A value in a branch is given as it would be if the branch were taken.
  std::optional<Tensor> Find(Value value);
  // For a number or bool with one element.
  std::optional<float> FindScalar(Value value);

 private:
  // Returns whether the node waits for its inputs.
  bool Visit(const Node& node);
  void Compute(const Node& node);
  const Tensor* Known(Value value) const;

  Source source_;
  // Empty for a node whose value is unknown.
  absl::flat_hash_map<const Node*, std::vector<Tensor>> results_;
};

}  // namespace quantize::inference
