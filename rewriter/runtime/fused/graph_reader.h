#pragma once

#include <initializer_list>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "quant_kernels/kernel_set.h"
#include "rewriter/graph/graph.h"

namespace quantize::fused {

// Codes as a Dequantize node reads them.
struct ScaledCodes {
  Value codes;
  kernels::CodeScale scale;
};

// A float value that Rint, perhaps ClipByValue, and QuantizeV2 turn into codes.
struct Rounding {
  Value value;
  kernels::CodeRange range;
};

// An operand and the constant that a Mul or an Add combines it with.
struct WithConstant {
  Value operand;
  const Tensor* constant;
};

// Reads the phrases that recipes are made of. Unlike a pass's patterns, it stops at fed values and knows the constants
// that are computed or that enter a loop. Every method takes a null Value and then finds nothing.
class GraphReader {
 public:
  // `order` lists the nodes that may run, inputs first; `kept` are the values that are fetched or watched.
  GraphReader(const std::vector<const Node*>& order, const std::vector<Value>& feeds, const std::vector<Value>& kept);

  bool IsFed(Value value) const { return fed_.contains(value); }
  // Only one node reads the value, and nobody else sees it.
  bool IsPrivate(Value value) const { return value.sole_reader() != nullptr && !kept_.contains(value); }

  // The node that computes `value` as its first output, if it is one of `ops` and no control edge touches it.
  const Node* Op(Value value, std::initializer_list<absl::string_view> ops) const;
  // The input of a Cast or Bitcast between these types.
  Value Converted(Value value, absl::string_view op, DType from, DType to) const;

  const Tensor* Constant(Value value) const;
  const Tensor* Constant(Value value, DType dtype) const;
  std::optional<float> Scalar(Value value) const;
  std::optional<Ints> Indices(Value value) const;
  // The float constant may be either input of `node`, which may be null.
  std::optional<WithConstant> SplitConstant(const Node* node) const;

  // The z of a range [-z, 255 - z] in inputs `index` and `index + 1`.
  std::optional<int> ZeroPoint(const Node& node, int index) const;
  // A Dequantize whose every product is exact.
  std::optional<ScaledCodes> Dequantized(Value value) const;
  // The same with a scale of 1.
  std::optional<ScaledCodes> Centered(Value value) const;
  // The zero point of a QuantizeV2 with a scale of 1.
  std::optional<int> PackingZeroPoint(Value value) const;
  std::optional<Rounding> Rounded(Value value) const;

 private:
  void Fold(const Node& node);
  std::optional<kernels::CodeScale> ExactScale(const Node& node, int index) const;

  absl::flat_hash_set<Value> fed_, kept_;
  absl::flat_hash_map<Value, Tensor> folded_;
};

}  // namespace quantize::fused
