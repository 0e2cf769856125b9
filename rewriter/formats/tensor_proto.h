#pragma once

#include "rewriter/formats/schema/node.pb.h"
#include "rewriter/graph/status.h"
#include "rewriter/graph/tensor.h"

namespace quantize {

Shape DecodeShape(const schema::TensorShapeProto& proto);
void EncodeShape(const Shape& shape, schema::TensorShapeProto& proto);

// The type and dimensions are given, since a V1 checkpoint stores them apart from the values.
absl::StatusOr<Tensor> DecodeTensor(const schema::TensorProto& proto, DType dtype, const Dims& dims);
void EncodeTensor(const Tensor& tensor, schema::TensorProto& proto);

}  // namespace quantize
