#include "rewriter/ops/container.h"

#include <numeric>

#include "rewriter/graph/limits.h"
#include "rewriter/ops/shapes.h"
#include "rewriter/ops/strided.h"

namespace quantize::ops {

absl::StatusOr<Container> Container::Create(DType dtype, Shape element_shape, int64_t size, bool grows) {
  if (SizeOf(dtype) == 0 && dtype != DType::kString) return Unsupported("it cannot hold %s", ToString(dtype));
  Container container;
  container.dtype_ = dtype;
  container.element_shape_ = std::move(element_shape);
  container.grows_ = grows;
  RETURN_IF_ERROR(container.Resize(size));
  return container;
}

absl::StatusOr<Container*> Container::Of(Tensor handle) {
  REQUIRE(handle.size() > 0, "its handle is empty");
  return handle.mutable_data<Container>();
}

Tensor Container::IntoHandle(DType dtype, Dims dims) && {
  return Tensor(dtype, std::move(dims), std::make_shared<Container>(std::move(*this)));
}

absl::Status Container::Resize(int64_t size) {
  REQUIRE(size >= 0 && size <= limits::kListElements, "it cannot hold %d elements; the limit is %d", size,
          limits::kListElements);
  elements_.resize(size);
  return absl::OkStatus();
}

absl::Status Container::Set(int64_t index, const Tensor& element, bool grows) {
  if ((grows || grows_) && index >= size()) RETURN_IF_ERROR(Resize(Plus(index, 1)));
  REQUIRE(index >= 0 && index < size(), "index %d is not in [0, %d)", index, size());
  REQUIRE(element.dtype() == dtype_ && Unify(element_shape_, element.dims()), "it holds %s, but got %s",
          ToString(TensorType{dtype_, element_shape_}), ToString(TensorType{element.dtype(), element.dims()}));
  elements_[index] = std::make_shared<const Tensor>(element);
  return absl::OkStatus();
}

absl::Status Container::Scatter(const Ints& indices, const Tensor& rows, bool grows) {
  REQUIRE(rows.rank() > 0 && rows.dim(0) == std::ssize(indices), "it needs one row for each index");
  for (int64_t row = 0; row < rows.dim(0); ++row) {
    RETURN_IF_ERROR(Set(indices[row], rows.Rows(row, 1).Reshaped(AxesOf(rows.dims(), 1)), grows));
  }
  return absl::OkStatus();
}

absl::Status Container::Split(const Tensor& rows, const Ints& lengths) {
  REQUIRE(rows.rank() > 0 && std::accumulate(lengths.begin(), lengths.end(), int64_t{0}, Plus) == rows.dim(0),
          "the lengths do not add up to the rows of %s", ToString(rows.dims()));
  for (int64_t index = 0, first = 0; index < std::ssize(lengths); first += lengths[index++]) {
    RETURN_IF_ERROR(Set(index, rows.Rows(first, lengths[index])));
  }
  return absl::OkStatus();
}

Result Container::Zeros(const Shape& hint) const {
  ASSIGN_OR_RETURN(Shape shape, SameShape(element_shape_, hint));
  for (auto element = elements_.begin(); !shape.is_static() && element != elements_.end(); ++element) {
    if (*element != nullptr) shape = Unify(shape, (*element)->dims()).value_or(shape);
  }
  REQUIRE(shape.is_static(), "it reads an element that was never set, and whose shape is unknown");
  return Tensor(dtype_, shape.dims());
}

Result Container::Get(int64_t index, const Shape& hint) const {
  REQUIRE(index >= 0 && index < size(), "index %d is not in [0, %d)", index, size());
  if (elements_[index] == nullptr) return Zeros(hint);
  RETURN_IF_ERROR(SameShape(hint, elements_[index]->dims()).status());
  return *elements_[index];
}

Result Container::Stack(const Ints& indices, const Shape& hint) const {
  ASSIGN_OR_RETURN(const Tensor first, indices.empty() ? Zeros(hint) : Get(indices[0], hint));
  Tensor out = Tensor::Uninitialized(dtype_, Concatenate({std::ssize(indices)}, first.dims()).dims());
  for (int64_t row = 0; row < std::ssize(indices); ++row) {
    ASSIGN_OR_RETURN(const Tensor element, Get(indices[row], first.dims()));
    CopyElements(element, 0, out, row * first.size(), first.size());
  }
  return out;
}

Results Container::Join(const Shape& hint) const {
  std::vector<Tensor> parts;
  Ints lengths;
  Shape shape = WithDim(hint, 0, kUnknownDim);
  for (int64_t index = 0; index < size(); ++index) {
    ASSIGN_OR_RETURN(const Tensor element, Get(index, shape));
    REQUIRE(element.rank() > 0, "it cannot join scalars");
    shape = WithDim(element.dims(), 0, kUnknownDim);
    parts.push_back(element);
    lengths.push_back(element.dim(0));
  }
  if (parts.empty()) {
    ASSIGN_OR_RETURN(shape, SameShape(shape, WithDim(element_shape_, 0, kUnknownDim)));
    REQUIRE(WithDim(shape, 0, 0).is_static(), "it is empty, and the shape of its elements is unknown");
    parts.emplace_back(dtype_, WithDim(shape, 0, 0).dims());
  }
  return std::vector{JoinRows(parts), Tensor::Vector(lengths)};
}

Ints Container::AllIndices() const {
  Ints indices(size());
  std::iota(indices.begin(), indices.end(), 0);
  return indices;
}

absl::Status YieldFromContainer(Call& call, DType dtype, const Shape& shape,
                                absl::FunctionRef<Result(const Container&)> read) {
  return call.Yield(dtype, shape, [&]() -> Result {
    ASSIGN_OR_RETURN(const Container* container, Container::Of(call.input(0)));
    return read(*container);
  });
}

absl::Status YieldContainerSize(Call& call) {
  return YieldFromContainer(call, DType::kInt32, Shape::Scalar(),
                            [](const Container& container) { return Tensor::Scalar(container.size()); });
}

absl::Status YieldJoinedElements(Call& call, DType dtype, const Shape& element) {
  return call.YieldAll({{dtype, WithDim(element, 0, kUnknownDim)}, {DType::kInt64, {kUnknownDim}}}, [&]() -> Results {
    ASSIGN_OR_RETURN(const Container* container, Container::Of(call.input(0)));
    return container->Join(element);
  });
}

TensorType Holding(TensorType handle, TensorType element) {
  handle.content = std::make_shared<TensorType>(TensorType{element.dtype, std::move(element.shape)});
  return handle;
}

TensorType AlsoHolding(TensorType handle, const TensorType& element) {
  // An element of unknown type would pass for the mark of an empty container.
  return GeneralizeTypes(
      handle, element.dtype == DType::kUnknown ? TensorType{handle.dtype, handle.shape} : Holding(handle, element));
}

Shape ElementShape(const TensorType& handle, const Shape& hint) {
  return handle.content == nullptr ? hint : Unify(handle.content->shape, hint).value_or(hint);
}

}  // namespace quantize::ops
