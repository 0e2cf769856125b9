#include "rewriter/ops/call.h"

#include <algorithm>

#include "rewriter/graph/limits.h"

namespace quantize::ops {
namespace {

absl::Status CheckDims(const Shape& shape) {
  REQUIRE(shape.rank() <= limits::kTensorAxes, "its result has %d axes; the limit is %d", shape.rank(),
          limits::kTensorAxes);
  for (const int64_t dim : shape.dims()) REQUIRE(dim >= kUnknownDim, "its result would have a negative size");
  return absl::OkStatus();
}

absl::Status CheckComputable(const TensorType& type) {
  RETURN_IF_ERROR(CheckDims(type.shape));
  Dims extents = type.shape.dims();
  for (int64_t& extent : extents) extent = std::max<int64_t>(extent, 1);
  const int64_t count = NumElements(extents);
  const int64_t element_size = type.dtype == DType::kString ? sizeof(std::string) : SizeOf(type.dtype);
  REQUIRE(count >= 0 && count <= limits::kTensorBytes / std::max<int64_t>(element_size, 1),
          "its result %s is too large: the limit for a tensor is %d GiB", ToString(type), limits::kTensorBytes >> 30);
  return absl::OkStatus();
}

bool AllKnown(const PartialInts& elements) {
  return std::ranges::all_of(elements, [](const auto& element) { return element.has_value(); });
}

}  // namespace

bool IsTracked(const TensorType& type) {
  return (type.dtype == DType::kInt32 || type.dtype == DType::kInt64 || type.dtype == DType::kBool) &&
         type.shape.is_static() && type.shape.num_elements() <= kMaxTrackedElements;
}

TensorType TypeOf(const Tensor& tensor) {
  TensorType type{tensor.dtype(), tensor.dims()};
  if (IsTracked(type)) {
    const Ints values = tensor.ToInts();
    type.elements.assign(values.begin(), values.end());
  }
  return type;
}

Tensor ElementsOr(const TensorType& type, int64_t stand_in) {
  Ints values(type.shape.num_elements(), stand_in);
  for (size_t i = 0; i < std::min(values.size(), type.elements.size()); ++i) {
    values[i] = type.elements[i].value_or(stand_in);
  }
  return Tensor::Of(type.shape.dims(), values).CastTo(type.dtype);
}

Call::Call(const Node& node, int producer) : node_(node), producer_(producer) {
  for (const Value input : node.inputs()) {
    const bool is_untyped_constant = input.constant() != nullptr && input.dtype() == DType::kUnknown;
    types_.push_back(is_untyped_constant ? TypeOf(*input.constant()) : input.type());
  }
}

Call::Call(const Node& node, std::span<const Tensor> inputs) : node_(node), evaluating_(true), inputs_(inputs) {
  types_.reserve(inputs.size());
  for (const Tensor& input : inputs) types_.push_back({input.dtype(), input.dims()});
}

Call::~Call() = default;

DType Call::type_attr(absl::string_view name, DType fallback) const { return WithoutRef(attr<DType>(name, fallback)); }

std::optional<Tensor> Call::known(int index) const {
  if (evaluating_) return inputs_[index];
  if (const Tensor* constant = node_.input(index).constant()) return *constant;
  const TensorType& type = types_[index];
  if (!IsTracked(type) || type.elements.size() != type.shape.num_elements() || !AllKnown(type.elements)) {
    return std::nullopt;
  }
  return ElementsOr(type, 0);
}

std::optional<Ints> Call::ints(int index) const {
  const std::optional<Tensor> tensor = known(index);
  return tensor ? std::optional(tensor->ToInts()) : std::nullopt;
}

std::optional<int64_t> Call::integer(int index) const {
  const std::optional<Ints> values = ints(index);
  return values && values->size() == 1 ? std::optional(values->front()) : std::nullopt;
}

std::optional<PartialInts> Call::partial_ints(int index) const {
  if (const std::optional<Ints> values = ints(index)) return PartialInts(values->begin(), values->end());
  const int64_t count = shape(index).num_elements();
  if (count < 0 || count > limits::kTensorAxes) return std::nullopt;
  return type(index).elements.size() == count ? type(index).elements : PartialInts(count);
}

absl::StatusOr<Shape> Call::AsShape(int index) const {
  const std::optional<PartialInts> sizes = partial_ints(index);
  if (!sizes) return Shape();
  Dims dims;
  for (const std::optional<int64_t>& size : *sizes) {
    REQUIRE(size.value_or(0) >= 0, "input %d holds the negative size %d", index, *size);
    dims.push_back(size.value_or(kUnknownDim));
  }
  return Shape(std::move(dims));
}

absl::Status Call::Yield(DType dtype, const Shape& shape, absl::FunctionRef<Result()> compute) {
  return Yield({dtype, shape}, compute);
}

absl::Status Call::Yield(TensorType type, absl::FunctionRef<Result()> compute) {
  if (!evaluating_) return Declare(std::move(type));
  RETURN_IF_ERROR(CheckComputable(type));
  if (type.shape.num_elements() == 0) return Accept(type, Tensor(type.dtype, type.shape.dims()));
  ASSIGN_OR_RETURN(const Tensor tensor, compute());
  return Accept(type, tensor);
}

absl::Status Call::YieldAll(std::vector<TensorType> types, absl::FunctionRef<Results()> compute) {
  if (!evaluating_) {
    for (TensorType& type : types) RETURN_IF_ERROR(Declare(std::move(type)));
    return absl::OkStatus();
  }
  for (const TensorType& type : types) RETURN_IF_ERROR(CheckComputable(type));
  ASSIGN_OR_RETURN(const std::vector<Tensor> tensors, compute());
  for (size_t port = 0; port < types.size(); ++port) RETURN_IF_ERROR(Accept(types[port], tensors[port]));
  return absl::OkStatus();
}

absl::Status Call::Forward(int index) {
  if (!evaluating_) return Declare(types_[index]);
  outputs_.push_back(inputs_[index]);
  return absl::OkStatus();
}

absl::Status Call::Declare(TensorType type) {
  RETURN_IF_ERROR(CheckDims(type.shape));
  const auto is_known = [](const std::optional<int64_t>& element) { return element.has_value(); };
  if (!IsTracked(type) || std::none_of(type.elements.begin(), type.elements.end(), is_known)) type.elements.clear();
  output_types_.push_back(std::move(type));
  return absl::OkStatus();
}

absl::Status Call::Accept(const TensorType& type, const Tensor& tensor) {
  REQUIRE(type.dtype != DType::kUnknown, "it lacks the attribute that gives its type");
  const auto is_number = [](DType dtype) { return IsFloating(dtype) || IsInteger(dtype) || dtype == DType::kBool; };
  if (tensor.dtype() != type.dtype && !(is_number(tensor.dtype()) && is_number(type.dtype))) {
    return Unsupported("it cannot be evaluated to %s", ToString(type.dtype));
  }
  const bool reshape = type.shape.is_static();
  REQUIRE(!reshape || tensor.size() == type.shape.num_elements(), "its result %s does not fit %s",
          ToString(tensor.dims()), ToString(type.shape));
  outputs_.push_back((reshape ? tensor.Reshaped(type.shape.dims()) : tensor).CastTo(type.dtype));
  return absl::OkStatus();
}

}  // namespace quantize::ops
