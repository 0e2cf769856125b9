#pragma once

#include <cstdint>

#include "rewriter/graph/tensor.h"

namespace quantize::ops {

// A row-major matrix inside a larger array.
template <class T>
struct MatrixView {
  T* data;
  int64_t rows;
  int64_t columns;
  int64_t row_stride = columns;
};

// out += a * b
void MultiplyAdd(MatrixView<const float> a, MatrixView<const float> b, MatrixView<float> out);
// The same, exactly, for operands that hold whole numbers from -255 to 255.
void MultiplyAdd(MatrixView<const float> a, MatrixView<const float> b, MatrixView<int32_t> out);

// The products of [..., m, k] and [..., k, n], whose leading axes broadcast, in their arithmetic type.
Tensor MatrixProduct(const Tensor& a, const Tensor& b);

}  // namespace quantize::ops
