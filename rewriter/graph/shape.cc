#include "rewriter/graph/shape.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace quantize {

int64_t NumElements(const Dims& dims) {
  int64_t count = 1;
  for (const int64_t dim : dims) {
    if (dim < 0 || __builtin_mul_overflow(count, dim, &count)) return -1;
  }
  return count;
}

std::string ToString(const Dims& dims) {
  const auto append_dim = [](std::string* out, int64_t dim) {
    absl::StrAppend(out, dim == kUnknownDim ? "?" : absl::StrCat(dim));
  };
  return absl::StrCat("[", absl::StrJoin(dims, ",", append_dim), "]");
}

int64_t Shape::dim(int axis) const {
  if (axis < 0) axis += rank();
  return axis >= 0 && axis < rank() ? dims_[axis] : kUnknownDim;
}

std::string ToString(const Shape& shape) { return shape.has_rank() ? ToString(shape.dims()) : "[*]"; }

std::optional<Shape> Unify(const Shape& a, const Shape& b) {
  if (!a.has_rank()) return b;
  if (!b.has_rank()) return a;
  if (a.rank() != b.rank()) return std::nullopt;
  Dims dims = a.dims();
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (!Compatible(dims[axis], b.dim(axis))) return std::nullopt;
    dims[axis] = std::max(dims[axis], b.dim(axis));
  }
  return Shape(std::move(dims));
}

Shape Generalize(const Shape& a, const Shape& b) {
  if (!a.has_rank() || a.rank() != b.rank()) return Shape();
  Dims dims = a.dims();
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (dims[axis] != b.dim(axis)) dims[axis] = kUnknownDim;
  }
  return dims;
}

}  // namespace quantize
