#pragma once

#include <vector>

#include "rewriter/ops/call.h"

// Arithmetic on sizes and shapes that may be unknown.
namespace quantize::ops {

// These two stop at the largest integer rather than overflow.
int64_t Plus(int64_t a, int64_t b);
int64_t Times(int64_t a, int64_t b);
// Fails unless `divisor` is positive and divides `size`.
absl::StatusOr<int64_t> DivideEvenly(int64_t size, int64_t divisor);

// What two descriptions of one size or shape say together.
absl::StatusOr<int64_t> SameSize(int64_t a, int64_t b);
absl::StatusOr<Shape> SameShape(const Shape& a, const Shape& b);
absl::StatusOr<Shape> Broadcast(const Shape& a, const Shape& b);

// Turns an axis in [-rank, rank) into one that counts from the front.
absl::StatusOr<int> ResolveAxis(int64_t axis, int rank);
// For each axis, whether `axes` lists it.
absl::StatusOr<std::vector<bool>> AxisMask(const Ints& axes, int rank);

// The axes from `first` up to `last`, or to the end.
Dims AxesOf(const Dims& dims, int first, int last);
Dims AxesOf(const Dims& dims, int first);
// Of unknown rank if either is.
Shape Concatenate(const Shape& a, const Shape& b);
Shape WithDim(const Shape& shape, int axis, int64_t size);
Shape WithoutAxis(const Shape& shape, int axis);
// The same rank, with every size unknown.
Shape RankOnly(const Shape& shape);

// A tensor seen as [outer, size, inner] around one axis.
struct AxisSplit {
  AxisSplit(const Dims& dims, int axis);

  int64_t outer;
  int64_t size;
  int64_t inner;
};

// What holds for a tensor of either type. A content of unknown dtype stands for a container that is still empty.
TensorType GeneralizeTypes(const TensorType& a, const TensorType& b);
bool SameType(const TensorType& a, const TensorType& b);

}  // namespace quantize::ops
