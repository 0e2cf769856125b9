#include "rewriter/formats/onnx/importer.h"

#include "rewriter/ops/strided.h"

namespace quantize::onnx {

void Importer::Begin(const Operation& operation) {
  operation_ = &operation;
  SetScope(operation.outputs[0]);
}

const Tensor* Importer::constant(int index) const {
  return Has(index) && input(index).stored && !input(index).grid ? &*input(index).stored : nullptr;
}

absl::StatusOr<Ints> Importer::ConstantInts(int index) const {
  if (constant(index) == nullptr) return Unsupported("its input %d is not constant", index);
  return constant(index)->ToInts();
}

Value Importer::Materialize(const Imported& tensor) {
  if (tensor.stored) return tensor.value ? tensor.value : Const(StoredValues(tensor));
  if (!tensor.grid) return tensor.value;
  const Value steps = Float("Rint", {Float("RealDiv", {tensor.value, Const(Tensor::Scalar(tensor.grid->scales[0]))})});
  const Value codes = Float("AddV2", {steps, Const(Tensor::Scalar(static_cast<float>(tensor.grid->zero_points[0])))});
  return Add("Cast", {codes}, {{"SrcT", DType::kFloat}, {"DstT", tensor.dtype}});
}

Value Importer::Plain(const Name& name) {
  Imported& tensor = tensors_.at(name);
  const Value value = Materialize(tensor);
  if (tensor.stored) tensor.value = value;
  return tensor.is_nhwc ? Transposed(value, tensor.dtype, {0, 3, 1, 2}) : value;
}

Value Importer::Nhwc(int index) {
  const Imported& tensor = input(index);
  if (tensor.is_nhwc) return Materialize(tensor);
  if (!tensor.stored || tensor.stored->rank() > 4) return Transposed(Plain(index), tensor.dtype, {0, 2, 3, 1});
  if (tensor.stored->rank() == 0) return Plain(index);
  Dims dims = tensor.stored->dims();
  dims.insert(dims.begin(), 4 - dims.size(), 1);
  return Const(ops::Transpose(StoredValues(tensor).Reshaped(dims), {0, 2, 3, 1}));
}

Value Importer::Dequantized(const Name& name, const ImportedGrid& grid) {
  const Imported& tensor = tensors_.at(name);
  if (tensor.HoldsCodesOf(grid))
    return tensor.is_nhwc ? Transposed(tensor.value, DType::kFloat, {0, 3, 1, 2}) : tensor.value;
  const Dims dims = grid.scales.size() == 1 ? Dims() : Dims{std::ssize(grid.scales)};
  const Value codes = Add("Cast", {Plain(name)}, {{"SrcT", tensor.dtype}, {"DstT", DType::kFloat}});
  const Value steps = Float("Sub", {codes, Const(Tensor::Of(dims, grid.zero_points).CastTo(DType::kFloat))});
  return Float("Mul", {steps, Const(Tensor::Of(dims, grid.scales))});
}

int64_t Importer::HeldAxis(int index, int64_t axis) const {
  constexpr int64_t kNhwcAxes[] = {0, 3, 1, 2};
  return input(index).is_nhwc && axis >= -4 && axis < 4 ? kNhwcAxes[(axis + 4) % 4] : axis;
}

Value Importer::Int32(Value x, DType from) {
  if (const Tensor* known = x.constant()) return Const(known->CastTo(DType::kInt32));
  return Add("Cast", {x}, {{"SrcT", from}, {"DstT", DType::kInt32}});
}

Value Importer::Transposed(Value x, DType dtype, const Ints& permutation) {
  return Typed(dtype, "Transpose", {x, Indices(permutation)});
}

Value Importer::Apply(absl::string_view op, std::vector<Value> inputs, Attrs attrs) {
  return Typed(input(0).dtype, op, std::move(inputs), std::move(attrs));
}

absl::Status Importer::Yield(Imported result) {
  Define(operation_->outputs[0], std::move(result));
  return absl::OkStatus();
}

Tensor StoredValues(const Imported& constant) {
  if (!constant.grid) return *constant.stored;
  const ImportedGrid& grid = *constant.grid;
  const Dims& dims = constant.stored->dims();
  const int64_t run = grid.scales.size() > 1 ? NumElements({dims.begin() + constant.grid_axis + 1, dims.end()}) : 1;
  std::vector<float> values;
  for (const int64_t code : constant.stored->ToInts()) {
    const size_t channel = values.size() / run % grid.scales.size();
    values.push_back(static_cast<float>(code - grid.zero_points[channel]) * grid.scales[channel]);
  }
  return Tensor::Of(dims, values);
}

}  // namespace quantize::onnx
