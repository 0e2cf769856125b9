#pragma once

#include "absl/container/flat_hash_map.h"
#include "passes/pass.h"
#include "passes/targets/tflite/model_builder.h"
#include "passes/targets/write_options.h"

namespace quantize::tflite {

using Activation = lite::ActivationFunctionType;

// Maps the values of a graph to the tensors of a model. A value on a grid is held as int8 codes, and is dequantized
// when the first operator asks for its reals.
class Translation : public ModelBuilder {
 public:
  Translation(const Graph& graph, const WriteOptions& options, PassContext& context);

  const WriteOptions& options() const { return options_; }

  void Remark(const Node& node, std::string reason);

  bool Has(Value value) const { return held_.contains(value); }
  // Codes if the value has them.
  TensorId Held(Value value);
  TensorId Real(Value value);
  TensorId Int32(Value value) { return Cast(Real(value), DType::kInt32); }
  // Returns OK, to end a rule with.
  absl::Status Set(Value value, TensorId tensor);

  // For a new tensor: the type and shape of a value, its codes on a grid, or the type, shape and grid of a tensor.
  TensorSpec Like(Value value) const;
  TensorSpec Like(Value value, const std::optional<Grid>& grid) const;
  TensorSpec Like(TensorId tensor);

  // One operator for all outputs of a node. They get the grid of an input that has one.
  absl::Status Emit(const Node& node, Op op, TensorIds inputs, Options options = {});
  // An elementwise operator whose result is like the operand of higher rank, or else like the first.
  TensorId Compute(Op op, TensorIds inputs);
  // These three compute a constant's result at once.
  TensorId Cast(TensorId x, DType dtype);
  TensorId Transpose(TensorId x, const Ints& order);
  // At most one size may be unknown.
  TensorId Reshape(TensorId x, const Extent& extent);

  // Those of ADD, SUB, MUL and DIV; none for other operators.
  Options ArithmeticOptions(Op op, Activation activation = Activation::NONE);

 private:
  const WriteOptions& options_;
  PassContext& context_;
  // The graph with 1 for the free sizes of its inputs.
  Graph initial_;
  absl::flat_hash_map<Value, TensorId> held_;
  absl::flat_hash_map<TensorId, TensorId> dequantized_;
};

// Sets of the types that an operator's data may have.
enum Types : unsigned {
  kFloat = 1,
  kInt32 = 2,
  kInt64 = 4,
  kBool = 8,
  // int8 and uint8.
  kBytes = 16,
  kOther = 32,
  kNumbers = kFloat | kInt32 | kInt64,
  kAny = 63,
};

// Sets the outputs of a node, or says why TensorFlow Lite cannot express it.
struct OpRule {
  // Separated by spaces.
  absl::string_view ops;
  absl::Status (*translate)(Translation& out, const Node& node, Op op);
  Op op;
  unsigned types;
  // Of any operand or result; 0 for no limit. An elementwise operator has its limit only if it broadcasts.
  int most_axes = 0;
};

std::vector<OpRule> ElementwiseRules();
std::vector<OpRule> MovementRules();
std::vector<OpRule> NetworkRules();

// The rule for an operator that takes the node's inputs as they are, and no options but those of arithmetic.
absl::Status Direct(Translation& out, const Node& node, Op op);
// The node's first input as it is held if the node has a form on codes, and the others as int32.
TensorIds DataAndIndices(Translation& out, const Node& node);

// The element of an input that TensorFlow Lite keeps in an operator's options.
absl::StatusOr<int> ConstantAxis(Value axis);

}  // namespace quantize::tflite
