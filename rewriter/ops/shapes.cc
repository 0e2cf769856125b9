#include "rewriter/ops/shapes.h"

#include <algorithm>
#include <limits>

namespace quantize::ops {

constexpr int64_t kLargest = std::numeric_limits<int64_t>::max();

int64_t Plus(int64_t a, int64_t b) {
  if (a < 0 || b < 0) return kUnknownDim;
  return a > kLargest - b ? kLargest : a + b;
}

int64_t Times(int64_t a, int64_t b) {
  if (a < 0 || b < 0) return kUnknownDim;
  return b != 0 && a > kLargest / b ? kLargest : a * b;
}

absl::StatusOr<int64_t> DivideEvenly(int64_t size, int64_t divisor) {
  REQUIRE(divisor > 0 && (size == kUnknownDim || size % divisor == 0), "size %d is not divisible by %d", size, divisor);
  return size == kUnknownDim ? kUnknownDim : size / divisor;
}

absl::StatusOr<int64_t> SameSize(int64_t a, int64_t b) {
  REQUIRE(Compatible(a, b), "sizes %d and %d must be equal", a, b);
  return std::max(a, b);
}

absl::StatusOr<Shape> SameShape(const Shape& a, const Shape& b) {
  std::optional<Shape> both = Unify(a, b);
  REQUIRE(both, "shapes %s and %s must be equal", ToString(a), ToString(b));
  return *std::move(both);
}

absl::StatusOr<Shape> Broadcast(const Shape& a, const Shape& b) {
  if (!a.has_rank() || !b.has_rank()) return Shape();
  Dims dims(std::max(a.rank(), b.rank()));
  for (int back = 1; back <= static_cast<int>(dims.size()); ++back) {
    const int64_t x = back <= a.rank() ? a.dim(-back) : 1;
    const int64_t y = back <= b.rank() ? b.dim(-back) : 1;
    REQUIRE(x == 1 || y == 1 || Compatible(x, y), "shapes %s and %s do not broadcast", ToString(a), ToString(b));
    dims[dims.size() - back] = x == 1 ? y : (y == 1 ? x : std::max(x, y));
  }
  return Shape(std::move(dims));
}

absl::StatusOr<int> ResolveAxis(int64_t axis, int rank) {
  REQUIRE(axis >= -rank && axis < rank, "axis %d is out of range for rank %d", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

absl::StatusOr<std::vector<bool>> AxisMask(const Ints& axes, int rank) {
  std::vector<bool> mask(rank);
  for (const int64_t listed : axes) {
    ASSIGN_OR_RETURN(const int axis, ResolveAxis(listed, rank));
    mask[axis] = true;
  }
  return mask;
}

Dims AxesOf(const Dims& dims, int first, int last) { return {dims.begin() + first, dims.begin() + last}; }
Dims AxesOf(const Dims& dims, int first) { return {dims.begin() + first, dims.end()}; }

Shape Concatenate(const Shape& a, const Shape& b) {
  if (!a.has_rank() || !b.has_rank()) return Shape();
  Dims dims = a.dims();
  dims.append_range(b.dims());
  return dims;
}

Shape WithDim(const Shape& shape, int axis, int64_t size) {
  if (shape.rank() < 1) return Shape();
  Dims dims = shape.dims();
  dims[axis < 0 ? axis + shape.rank() : axis] = size;
  return dims;
}

Shape WithoutAxis(const Shape& shape, int axis) {
  if (shape.rank() < 1) return Shape();
  Dims dims = shape.dims();
  dims.erase(dims.begin() + (axis < 0 ? axis + shape.rank() : axis));
  return dims;
}

Shape RankOnly(const Shape& shape) { return shape.has_rank() ? Shape::OfRank(shape.rank()) : Shape(); }

AxisSplit::AxisSplit(const Dims& dims, int axis)
    : outer(NumElements(AxesOf(dims, 0, axis))), size(dims[axis]), inner(NumElements(AxesOf(dims, axis + 1))) {}

TensorType GeneralizeTypes(const TensorType& a, const TensorType& b) {
  TensorType type{a.dtype == DType::kUnknown ? b.dtype : a.dtype, Generalize(a.shape, b.shape)};
  if (a.shape == b.shape && a.elements == b.elements) type.elements = a.elements;
  if (a.content == nullptr || b.content == nullptr) return type;
  if (a.content->dtype == DType::kUnknown || b.content->dtype == DType::kUnknown) {
    type.content = a.content->dtype == DType::kUnknown ? b.content : a.content;
  } else {
    type.content = std::make_shared<TensorType>(GeneralizeTypes(*a.content, *b.content));
  }
  return type;
}

bool SameType(const TensorType& a, const TensorType& b) {
  return a.dtype == b.dtype && a.shape == b.shape && a.elements == b.elements &&
         (a.content == b.content || (a.content && b.content && SameType(*a.content, *b.content)));
}

}  // namespace quantize::ops
