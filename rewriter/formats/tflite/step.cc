#include "rewriter/formats/tflite/step.h"

namespace quantize::tflite_reader {

absl::StatusOr<const lite::Tensor*> Reading::TensorAt(int64_t index) const {
  if (index < 0 || index >= std::ssize(values)) return InvalidArgument("there is no tensor %d", index);
  return subgraph.tensors()->Get(index);
}

absl::StatusOr<Value> Reading::ValueAt(int64_t index) {
  ASSIGN_OR_RETURN(const lite::Tensor* tensor, TensorAt(index));
  if (values[index]) return values[index];
  if (!IsStored(model, *tensor)) return InvalidArgument("tensor %d is read before it is written", index);
  ASSIGN_OR_RETURN(Tensor stored, At(absl::StrCat("tensor ", index), StoredValues(model, *tensor)));
  return values[index] = graph.Const(std::move(stored));
}

Value Step::Input(int index) { return Take(reading_.ValueAt(op_.inputs()->Get(index))); }

std::vector<Value> Step::Inputs() {
  std::vector<Value> inputs;
  for (int i = 0; i < num_inputs(); ++i) inputs.push_back(Input(i));
  return inputs;
}

Value Step::Take(absl::StatusOr<Value> value) {
  status_.Update(value.status());
  return value.ok() ? *value : graph().Indices({});
}

Value Step::Add(absl::string_view op, std::vector<Value> inputs, Attrs attrs) {
  return graph().Typed(dtype(), op, std::move(inputs), std::move(attrs));
}

Value Step::Activate(Value x, lite::ActivationFunctionType activation) {
  using enum lite::ActivationFunctionType;
  if (activation == NONE) return x;
  if (activation == RELU || activation == RELU6) return Add(activation == RELU ? "Relu" : "Relu6", {x});
  if (activation != RELU_N1_TO_1) return Take(Unsupported("its fused activation is not supported"));
  return Add("ClipByValue", {x, Scalar(-1), Scalar(1)});
}

const void* Step::EmptyTable() {
  // A directory of no fields, then a table that points back to it.
  alignas(4) static constexpr uint8_t kBytes[] = {4, 0, 4, 0, 4, 0, 0, 0};
  return kBytes + 4;
}

}  // namespace quantize::tflite_reader
