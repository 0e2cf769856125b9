#pragma once

#include <span>
#include <utility>
#include <vector>

#include "passes/pass.h"

// Stages common nodes with the attributes that TensorFlow requires.
namespace quantize::simplify {

// Ends a rule whose patch computes the node's result as `replacement`.
Outcome ReplaceWith(Patch& patch, const Node& node, Value replacement);

// The same node on another input 0.
Value CloneOnto(Patch& patch, const Node& node, Value x, const Attrs& overrides = {});
Value CloneChainOnto(Patch& patch, std::span<const Node* const> chain, Value x);

// These two return `x` itself where they would change nothing.
Value AddTranspose(Patch& patch, DType dtype, Value x, const Ints& permutation);
// `amounts` holds the padding before and after each axis in turn. It pads with zeros.
Value AddPad(Patch& patch, DType dtype, Value x, const Ints& amounts);
// The `paddings` input of a padding op.
Value AddPaddings(Patch& patch, const Ints& amounts);

Value AddBias(Patch& patch, Value x, Tensor bias);
Value AddSlice(Patch& patch, DType dtype, Value x, Value begin, Value size);
Value AddConcat(Patch& patch, DType dtype, std::vector<Value> parts, int axis);
Value AddAxis(Patch& patch, int axis);

// Element i of the result is element permutation[i] of `values`, where an element is `width` numbers.
Ints Permuted(const Ints& values, const Ints& permutation, int width = 1);
Ints Inverse(const Ints& permutation);

// An integer that is known now, or else an int32 scalar that the graph computes.
struct Size {
  Size(int64_t known) : number(known) {}
  explicit Size(Value computed) : value(computed) {}

  bool is_known() const { return !value; }
  bool Is(int64_t expected) const { return is_known() && number == expected; }

  int64_t number = 0;
  Value value;
};

// Arithmetic on sizes, which stages nodes only for what is not known yet.
class SizeBuilder {
 public:
  explicit SizeBuilder(Patch& patch) : patch_(patch) {}

  // `x` and `vector` must be in the graph already, since staged values have no type.
  Size Dim(Value x, int axis);
  Size Element(Value vector, int index);

  Size Add(Size a, Size b);
  Size Sub(Size a, Size b);
  Size Mul(Size a, Size b);
  Size Max(Size a, Size b);
  // Both round down, and take a positive divisor.
  Size Div(Size a, int64_t divisor);
  Size Mod(Size a, int64_t divisor);

  Value Vector(absl::string_view name, const std::vector<Size>& sizes);
  // A matrix of two columns, filled row by row.
  Value Pairs(absl::string_view name, const std::vector<Size>& sizes);
  Value Reshape(DType dtype, Value x, std::vector<Size> dims);

 private:
  Value Scalar(Size size);
  Size Apply(absl::string_view op, Size a, Size b);
  Value Stack(std::vector<Value> parts);

  Patch& patch_;
  std::vector<std::pair<Value, Value>> shapes_;
};

}  // namespace quantize::simplify
