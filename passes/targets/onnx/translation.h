#pragma once

#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "passes/pass.h"
#include "passes/targets/onnx/builder.h"
#include "passes/targets/write_options.h"
#include "rewriter/ops/grid.h"

namespace quantize::onnx {

// The ONNX tensor that holds a value of the graph. Its axes stay in the order in which they were computed until an op
// needs another, so a chain of convolutions transposes only at its ends.
struct Held {
  Name name;
  // Axis i of the tensor is axis order[i] of the value.
  Ints order;
  // Set if the tensor comes straight from DequantizeLinear.
  std::optional<Grid> grid;

  int rank() const { return static_cast<int>(order.size()); }
  // Where an axis of the value lies in the tensor. A negative one counts from the end.
  int64_t Position(int64_t axis) const;
  Ints Positions(const Ints& axes) const;
  // The order that is left when these axes of the value are removed.
  Ints OrderWithout(const Ints& axes) const;
};

// 0, 1, 2...
Ints PlainOrder(int rank);
// The last axis moved to second place, as in NCHW.
Ints ChannelsFirst(int rank);

// Maps the values of a graph to ONNX tensors, node by node.
class Translation : public Builder {
 public:
  Translation(const Names& reserved, const WriteOptions& options, PassContext& context)
      : Builder(reserved), options_(options), context_(context) {}

  const WriteOptions& options() const { return options_; }
  void Remark(const Node& node, std::string reason);

  bool Has(Value value) const { return held_.contains(value); }
  // In the order that it has.
  Held Get(Value value);
  // In the order given. If that is longer, the value gets leading axes first, as it would by broadcasting.
  Held Get(Value value, const Ints& order);
  Name Plain(Value value) { return Get(value, PlainOrder(value.shape().rank())).name; }
  Name Int64(Value value);
  // The same as a vector, whatever its rank.
  Name FlatInt64(Value value) { return Reshape(Int64(value), {value.shape().num_elements()}); }
  // An int64 vector, and one of its elements as a scalar.
  Name ShapeOf(Value value);
  Name SizeOf(Value value, int axis);
  // The order that spares the operands of one op the most transposes.
  Ints CommonOrder(const std::vector<Value>& operands, int rank);

  // These return OK, to end a rule with.
  absl::Status Set(Value value, Held held);
  absl::Status Set(Value value, Name plain) { return Set(value, {std::move(plain), PlainOrder(value.shape().rank())}); }

  Name Quantize(const Name& x, const Grid& grid);
  Held Dequantize(const Name& codes, Ints order, const Grid& grid);
  // What a tensor with a grid was dequantized from.
  const Name& CodesOf(const Held& x) const { return codes_.at(x.name); }
  // Says again that a tensor lies on a grid, after an op that only moved its elements. Runtimes move the codes instead
  // if they find the same grid on both sides.
  Held OnGrid(Held x, const std::optional<Grid>& grid);
  // The same values, hidden from the runtime's rewrites of what follows DequantizeLinear.
  Held Shielded(const Held& x);

  // With axes of size 1 removed from the value, or added to it at `axes` of the result.
  Held Squeezed(const Held& x, const Ints& axes);
  Held Expanded(Held x, Ints axes);

 private:
  Name Reordered(const Held& x, const Ints& order, const Dims& dims);

  const WriteOptions& options_;
  PassContext& context_;
  absl::flat_hash_map<Value, Held> held_;
  absl::flat_hash_map<Name, Name> codes_;
  absl::flat_hash_map<std::pair<Value, Ints>, Held> reordered_;
};

// The types that a rule's input 0 may have.
enum class Takes { kAny, kNumber, kFloat };

// Sets the outputs of a node, or says why ONNX cannot express it. The ranks of its inputs and of output 0 are known.
struct OpRule {
  // Separated by spaces.
  absl::string_view ops;
  Takes takes;
  absl::Status (*translate)(Translation& out, const Node& node);
};

std::vector<OpRule> ElementwiseRules();
std::vector<OpRule> ReductionRules();
std::vector<OpRule> ShapeRules();
std::vector<OpRule> SlicingRules();
std::vector<OpRule> LayerRules();
std::vector<OpRule> ImageRules();
std::vector<OpRule> QuantizerRules();

// The elements of an input that ONNX needs to know in advance.
absl::StatusOr<Ints> ConstantInput(const Node& node, int index);
// The same for distinct axes of a tensor of this rank, counted from the front, in order.
absl::StatusOr<Ints> ConstantAxes(const Node& node, int index, int rank);
absl::StatusOr<int64_t> ConstantAxis(const Node& node, int index, int rank);

// The mean of each channel of an NCHW image, as `node` computes it, in the form that has an integer kernel if that
// works.
Name GlobalAverage(Translation& out, const Node& node, const Held& x);

// A constant, or FakeQuant on one. Such nodes need no rule, since Translation::Get() evaluates them.
bool IsStored(const Node& node);

}  // namespace quantize::onnx
