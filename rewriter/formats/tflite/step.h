#pragma once

#include <vector>

#include "rewriter/formats/tflite/tensors.h"

namespace quantize::tflite_reader {

// A subgraph as far as it has been read.
struct Reading {
  absl::StatusOr<const lite::Tensor*> TensorAt(int64_t index) const;
  // Adds a constant when it is first asked for.
  absl::StatusOr<Value> ValueAt(int64_t index);

  const lite::Model& model;
  const lite::SubGraph& subgraph;
  // By tensor.
  std::vector<Value> values;
  ImportedGraph graph;
};

// One operator, whose tensors exist.
class Step {
 public:
  Step(Reading& reading, const lite::Operator& op) : reading_(reading), op_(op) {}

  const lite::Model& model() const { return reading_.model; }
  ImportedGraph& graph() { return reading_.graph; }
  // The defaults if the operator has none of this kind.
  template <class Table>
  const Table& options() const {
    const bool has_them =
        op_.builtin_options_type() == lite::BuiltinOptionsTraits<Table>::enum_value && op_.builtin_options() != nullptr;
    return *static_cast<const Table*>(has_them ? op_.builtin_options() : EmptyTable());
  }

  int num_inputs() const { return CountOf(op_.inputs()); }
  int num_outputs() const { return CountOf(op_.outputs()); }
  bool has_input(int index) const { return index < num_inputs() && op_.inputs()->Get(index) >= 0; }
  const lite::Tensor& operand(int index) const { return **reading_.TensorAt(op_.inputs()->Get(index)); }
  const lite::Tensor& result(int index = 0) const { return **reading_.TensorAt(op_.outputs()->Get(index)); }
  // The type of the first result in the graph.
  DType dtype() const { return GraphTypeOf(result())->dtype; }

  // A failure is kept for status(), and gives a value that does no harm until then.
  Value Input(int index);
  std::vector<Value> Inputs();
  Value Take(absl::StatusOr<Value> value);
  const absl::Status& status() const { return status_; }

  // A node whose attribute T is the type of the first result.
  Value Add(absl::string_view op, std::vector<Value> inputs, Attrs attrs = {});
  Value Scalar(float value) { return graph().Const(Tensor::Scalar(value).CastTo(dtype())); }
  Value Activate(Value x, lite::ActivationFunctionType activation);

 private:
  static const void* EmptyTable();

  Reading& reading_;
  const lite::Operator& op_;
  absl::Status status_;
};

// What the 8-bit specification demands of an operator's grids.
enum class Grids {
  // Its real operands and results are all quantized, or none is.
  kAny,
  // They also share one grid.
  kShared,
  // Its int8 result has steps of 1/256 from 0, or of 1/128 from -1.
  kUnit,
  kSignedUnit,
  // Only its first operand counts, since weights may be quantized alone.
  kLayer,
  kUnchecked,
};

struct OperatorMeaning {
  lite::BuiltinOperator op;
  // The TensorFlow op, for `read`.
  absl::string_view name;
  // Gives the first result; any others are the further outputs of its node.
  Value (*read)(Step& step, absl::string_view name);
  int least_inputs;
  Grids grids = Grids::kAny;
  // 0 for any number.
  int outputs = 1;
};

std::vector<OperatorMeaning> LayerMeanings();
std::vector<OperatorMeaning> OtherMeanings();

}  // namespace quantize::tflite_reader
