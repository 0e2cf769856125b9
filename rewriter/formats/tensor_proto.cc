#include "rewriter/formats/tensor_proto.h"

#include <algorithm>

#include "rewriter/formats/checkpoint/table.h"
#include "rewriter/formats/file_tensors.h"

namespace quantize {
namespace {

// As in TensorFlow, a short list is continued with its last element, a long one is cut, and an empty one means zeros.
// An element has `parts` numbers.
template <class T, class List>
absl::Status Fill(const List& list, Tensor& tensor, int parts = 1) {
  const int64_t count = tensor.size() * parts;
  if (list.size() % parts != 0) {
    return InvalidArgument("a tensor of shape %s lists %d values", ToString(tensor.dims()), list.size());
  }
  T* out = tensor.mutable_data<T>();
  std::transform(list.begin(), list.begin() + std::min<int64_t>(list.size(), count), out,
                 [](const auto& value) { return static_cast<T>(value); });
  if (list.empty()) return absl::OkStatus();
  // The tensor starts out as zeros, and pages that are never written take no memory.
  const absl::string_view given = tensor.bytes().substr(0, list.size() * sizeof(T));
  if (std::is_arithmetic_v<T> && given.find_first_not_of('\0') == absl::string_view::npos) return absl::OkStatus();
  for (int64_t i = list.size(); i < count; ++i) out[i] = out[i - parts];
  return absl::OkStatus();
}

absl::Status FillFromLists(const schema::TensorProto& proto, Tensor& tensor) {
  switch (StorageOf(tensor.dtype())) {
    case DType::kFloat:
      return Fill<float>(proto.float_val(), tensor);
    case DType::kDouble:
      return Fill<double>(proto.double_val(), tensor);
    case DType::kHalf:
    case DType::kBfloat16:
      return Fill<uint16_t>(proto.half_val(), tensor);
    case DType::kInt8:
    case DType::kUint8:
      return Fill<uint8_t>(proto.int_val(), tensor);
    case DType::kInt16:
    case DType::kUint16:
      return Fill<uint16_t>(proto.int_val(), tensor);
    case DType::kInt32:
      return Fill<int32_t>(proto.int_val(), tensor);
    case DType::kUint32:
      return Fill<uint32_t>(proto.uint32_val(), tensor);
    case DType::kInt64:
      return Fill<int64_t>(proto.int64_val(), tensor);
    case DType::kUint64:
      return Fill<uint64_t>(proto.uint64_val(), tensor);
    case DType::kBool:
      return Fill<bool>(proto.bool_val(), tensor);
    case DType::kComplex64:
      return Fill<float>(proto.scomplex_val(), tensor, 2);
    case DType::kComplex128:
      return Fill<double>(proto.dcomplex_val(), tensor, 2);
    default:
      return Fill<std::string>(proto.string_val(), tensor);
  }
}

// Packed strings are their lengths, followed by their bytes.
absl::StatusOr<Tensor> UnpackStrings(absl::string_view content, const Dims& dims) {
  const absl::Status damaged =
      InvalidArgument("the strings of a tensor do not fit its shape %s; export the graph again", ToString(dims));
  if (NumElements(dims) > content.size()) return damaged;
  std::vector<uint64_t> lengths(NumElements(dims));
  for (uint64_t& length : lengths) {
    if (!ConsumeVarint(content, length)) return damaged;
  }
  std::vector<std::string> strings;
  for (const uint64_t length : lengths) {
    if (length > content.size()) return damaged;
    strings.emplace_back(content.substr(0, length));
    content.remove_prefix(length);
  }
  if (!content.empty()) return damaged;
  return Tensor::Of(dims, strings);
}

// TensorFlow lists a scalar's value, and readers look for it there. A short vector is spelled out.
bool IsWrittenAsOneValue(const Tensor& tensor) {
  constexpr size_t kShortestSplat = 64;
  if (tensor.size() == 1) return true;
  const absl::string_view bytes = tensor.bytes();
  const size_t step = SizeOf(tensor.dtype());
  return bytes.size() >= kShortestSplat && bytes.substr(step) == bytes.substr(0, bytes.size() - step);
}

void ListFirstValue(const Tensor& tensor, schema::TensorProto& proto) {
  const Tensor first = Tensor::FromBytes(StorageOf(tensor.dtype()), {}, tensor.data<char>());
  switch (first.dtype()) {
    case DType::kFloat:
      return proto.add_float_val(*first.data<float>());
    case DType::kDouble:
      return proto.add_double_val(*first.data<double>());
    case DType::kHalf:
    case DType::kBfloat16:
      return proto.add_half_val(*first.data<uint16_t>());
    case DType::kUint32:
      return proto.add_uint32_val(*first.data<uint32_t>());
    case DType::kInt64:
      return proto.add_int64_val(*first.data<int64_t>());
    case DType::kUint64:
      return proto.add_uint64_val(*first.data<uint64_t>());
    case DType::kBool:
      return proto.add_bool_val(*first.data<bool>());
    case DType::kComplex64:
      return proto.mutable_scomplex_val()->Add(first.data<float>(), first.data<float>() + 2);
    case DType::kComplex128:
      return proto.mutable_dcomplex_val()->Add(first.data<double>(), first.data<double>() + 2);
    default:
      return proto.add_int_val(static_cast<int32_t>(first.ToInts()[0]));
  }
}

}  // namespace

Shape DecodeShape(const schema::TensorShapeProto& proto) {
  if (proto.unknown_rank()) return {};
  Dims dims;
  for (const schema::Dim& dim : proto.dim()) dims.push_back(std::max(dim.size(), kUnknownDim));
  return dims;
}

void EncodeShape(const Shape& shape, schema::TensorShapeProto& proto) {
  proto.set_unknown_rank(!shape.has_rank());
  for (const int64_t size : shape.dims()) proto.add_dim()->set_size(size);
}

absl::StatusOr<Tensor> DecodeTensor(const schema::TensorProto& proto, DType dtype, const Dims& dims) {
  ASSIGN_OR_RETURN(const int64_t byte_size, CheckedByteSize(dtype, dims));
  const std::string& content = proto.tensor_content();
  if (byte_size == 0) return Tensor(dtype, dims);
  if (content.empty()) {
    Tensor tensor(dtype, dims);
    RETURN_IF_ERROR(FillFromLists(proto, tensor));
    return tensor;
  }
  if (dtype == DType::kString) return UnpackStrings(content, dims);
  if (content.size() != byte_size) {
    return InvalidArgument("a %s tensor of shape %s needs %d bytes but has %d; export the graph again", ToString(dtype),
                           ToString(dims), byte_size, content.size());
  }
  Tensor tensor = Tensor::FromBytes(dtype, dims, content.data());
  NormalizeBools(tensor);
  return tensor;
}

void EncodeTensor(const Tensor& tensor, schema::TensorProto& proto) {
  proto.set_dtype(static_cast<schema::DataType>(tensor.dtype()));
  EncodeShape(tensor.dims(), *proto.mutable_tensor_shape());
  if (tensor.dtype() == DType::kString) {
    for (const std::string& value : tensor.values<std::string>()) proto.add_string_val(value);
  } else if (IsWrittenAsOneValue(tensor)) {
    ListFirstValue(tensor, proto);
  } else {
    proto.set_tensor_content(std::string(tensor.bytes()));
  }
}

}  // namespace quantize
