#pragma once

#include <cstdint>
#include <string>

#include "rewriter/graph/limits.h"
#include "rewriter/graph/status.h"
#include "rewriter/graph/tensor.h"

namespace quantize {

// The memory that a tensor needs, whose dimensions come from a file.
inline absl::StatusOr<int64_t> CheckedByteSize(DType dtype, const Dims& dims) {
  const int64_t element_size = dtype == DType::kString ? sizeof(std::string) : SizeOf(dtype);
  if (element_size == 0) return Unsupported("tensors of type %s cannot be read", ToString(dtype));
  if (dims.size() > limits::kTensorAxes)
    return InvalidArgument("a tensor has %d axes; the limit is %d", dims.size(), limits::kTensorAxes);
  const int64_t count = NumElements(dims);
  if (count < 0 || count > limits::kTensorBytes / element_size) {
    return InvalidArgument("a tensor of shape %s has a negative size or exceeds the limit of %d GiB", ToString(dims),
                           limits::kTensorBytes >> 30);
  }
  return count * element_size;
}

// Makes every element of a bool tensor, whose bytes came from a file, 0 or 1. Other types are left alone.
inline void NormalizeBools(Tensor& tensor) {
  if (tensor.dtype() != DType::kBool) return;
  for (uint8_t& byte : tensor.mutable_values<uint8_t>()) byte = byte != 0;
}

}  // namespace quantize
