#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "rewriter/graph/dtype.h"
#include "rewriter/graph/shape.h"

namespace quantize {

// What shape inference knows of a tensor.
struct TensorType {
  DType dtype = DType::kUnknown;
  Shape shape;
  // The known elements of a small integer or bool tensor, such as a shape whose batch is free. Empty if none is.
  std::vector<std::optional<int64_t>> elements;
  // What a resource or variant handle holds.
  std::shared_ptr<const TensorType> content;
};

// "float[?,10]"
inline std::string ToString(const TensorType& type) { return ToString(type.dtype) + ToString(type.shape); }

}  // namespace quantize
