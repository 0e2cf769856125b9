#pragma once

#include <functional>
#include <vector>

#include "rewriter/graph/node.h"

namespace quantize {

// A test of the nodes that compute a value. Captures are meaningful only after a successful match.
class Pattern {
 public:
  // Takes the value and the rest of the match, which it calls once for each way it fits, until that holds.
  using Rest = std::function<bool()>;
  using Test = std::function<bool(Value, const Rest&)>;

  explicit Pattern(Test test) : test_(std::move(test)) {}

  bool Matches(Value value) const;
  bool Matches(const Node& node) const { return Matches(node.output()); }
  bool Matches(Value value, const Rest& rest) const { return value && test_(value, rest); }

  Pattern Bind(const Node** node) const;
  Pattern Bind(Value* value) const;
  // The condition may read what was captured before it.
  Pattern Where(std::function<bool(Value)> condition) const;
  // The value has one reader and is not fetched.
  Pattern SingleUse() const;

 private:
  Test test_;
};

namespace m {

using OpNames = std::vector<absl::string_view>;

Pattern Any();
Pattern Any(Value* value);
// The value that an earlier part of the pattern captured; parts are tried left to right.
Pattern Same(const Value* value);
Pattern Const();
Pattern Const(const Tensor** tensor);
// A constant with one element.
Pattern Scalar(float* value);
// The same, within float rounding of `value`.
Pattern ScalarNear(float value);

// Output 0 of one of `ops`, with any inputs or with exactly these.
Pattern Op(OpNames ops);
Pattern Op(OpNames ops, std::vector<Pattern> inputs);
// The same with two inputs in either order.
Pattern Commutative(const OpNames& ops, const Pattern& a, const Pattern& b);
Pattern Add(const Pattern& a, const Pattern& b);
Pattern Mul(const Pattern& a, const Pattern& b);
Pattern AnyOf(std::vector<Pattern> alternatives);

}  // namespace m
}  // namespace quantize
