#include "rewriter/formats/tflite/tensors.h"

#include <algorithm>
#include <cstring>

namespace quantize::tflite_reader {
namespace {

const flatbuffers::Vector<uint8_t>* BytesOf(const lite::Model& model, const lite::Tensor& tensor) {
  return tensor.buffer() < static_cast<uint32_t>(CountOf(model.buffers()))
             ? model.buffers()->Get(tensor.buffer())->data()
             : nullptr;
}

}  // namespace

DType DTypeFor(lite::TensorType type) {
  constexpr DType kByNumber[] = {DType::kFloat,   DType::kHalf, DType::kInt32, DType::kUint8,     DType::kInt64,
                                 DType::kUnknown, DType::kBool, DType::kInt16, DType::kComplex64, DType::kInt8};
  const auto number = static_cast<uint8_t>(type);
  return number < std::size(kByNumber) ? kByNumber[number] : DType::kUnknown;
}

std::optional<ImportedGrid> GridOf(const lite::Tensor& tensor) {
  const lite::QuantizationParameters* parameters = tensor.quantization();
  const DType dtype = DTypeFor(tensor.type());
  if (parameters == nullptr || CountOf(parameters->scale()) == 0 || !IsInteger(dtype)) return std::nullopt;
  ImportedGrid grid{dtype, {parameters->scale()->begin(), parameters->scale()->end()}};
  // The verifier lets a list of 64-bit numbers start at any multiple of four.
  grid.zero_points.resize(CountOf(parameters->zero_point()));
  if (!grid.zero_points.empty())
    std::memcpy(grid.zero_points.data(), parameters->zero_point()->Data(), grid.zero_points.size() * sizeof(int64_t));
  if (grid.zero_points.size() == 1) grid.zero_points.resize(grid.scales.size(), int64_t{grid.zero_points[0]});
  return grid;
}

absl::StatusOr<TensorType> GraphTypeOf(const lite::Tensor& tensor) {
  const DType dtype = DTypeFor(tensor.type());
  if (dtype == DType::kUnknown)
    return Unsupported("its type, number %d, is not supported", static_cast<int>(tensor.type()));
  const Dims dims = IntsOf(CountOf(tensor.shape_signature()) > 0 ? tensor.shape_signature() : tensor.shape());
  if (std::any_of(dims.begin(), dims.end(), [](int64_t size) { return size < kUnknownDim; }))
    return InvalidArgument("it has a negative size");
  return TensorType{GridOf(tensor) ? DType::kFloat : dtype, dims.empty() && !tensor.has_rank() ? Shape() : Shape(dims)};
}

bool IsStored(const lite::Model& model, const lite::Tensor& tensor) {
  return CountOf(BytesOf(model, tensor)) > 0 || NumElements(IntsOf(tensor.shape())) == 0;
}

absl::StatusOr<Tensor> StoredElements(const lite::Model& model, const lite::Tensor& tensor) {
  RETURN_IF_ERROR(GraphTypeOf(tensor).status());
  if (tensor.sparsity() != nullptr) return Unsupported("it is sparse");
  const DType dtype = DTypeFor(tensor.type());
  const Dims dims = IntsOf(tensor.shape());
  const flatbuffers::Vector<uint8_t>* bytes = BytesOf(model, tensor);
  const int64_t count = CountOf(bytes), width = static_cast<int64_t>(SizeOf(dtype));
  if (std::any_of(dims.begin(), dims.end(), [](int64_t size) { return size < 0; }) || count % width != 0 ||
      count / width != NumElements(dims)) {
    return InvalidArgument("it is %s%s, but holds %d bytes", ToString(dtype), ToString(dims), count);
  }
  if (count == 0) return Tensor(dtype, dims);
  return Tensor::FromBytes(dtype == DType::kBool ? DType::kUint8 : dtype, dims, bytes->data()).CastTo(dtype);
}

absl::StatusOr<Tensor> StoredValues(const lite::Model& model, const lite::Tensor& tensor) {
  ASSIGN_OR_RETURN(const Tensor codes, StoredElements(model, tensor));
  const std::optional<ImportedGrid> grid = GridOf(tensor);
  if (!grid) return codes;
  const int64_t channels = std::ssize(grid->scales);
  const int axis = tensor.quantization()->quantized_dimension();
  if (std::ssize(grid->zero_points) != channels ||
      (channels > 1 && (axis < 0 || axis >= codes.rank() || codes.dim(axis) != channels))) {
    return InvalidArgument("its scales and zero points do not fit its shape");
  }
  const int64_t run = channels > 1 ? NumElements({codes.dims().begin() + axis + 1, codes.dims().end()}) : 1;
  Tensor values = codes.CastTo(DType::kFloat);
  for (int64_t i = 0; i < values.size(); ++i) {
    const int64_t channel = i / run % channels;
    float& value = values.mutable_floats()[i];
    value = (value - static_cast<float>(grid->zero_points[channel])) * grid->scales[channel];
  }
  return values;
}

Tensor FirstAxisLast(const Tensor& codes) {
  Dims dims = codes.dims();
  std::rotate(dims.begin(), dims.begin() + 1, dims.end());
  Tensor moved = Tensor::Uninitialized(codes.dtype(), dims);
  const int64_t rows = codes.dim(0), columns = codes.size() / rows;
  const uint8_t* from = codes.data<uint8_t>();
  uint8_t* to = moved.mutable_data<uint8_t>();
  for (int64_t column = 0; column < columns; ++column) {
    for (int64_t row = 0; row < rows; ++row) *to++ = from[row * columns + column];
  }
  return moved;
}

}  // namespace quantize::tflite_reader
