#pragma once

#include "rewriter/formats/graph_io.h"

namespace quantize {

// An ONNX model made of the operators that this library writes, as TensorFlow ops with FakeQuant nodes on the file's
// grids. Inputs and outputs that hold codes, with their grids in the metadata, become the floats that they stand for.
absl::StatusOr<MetaGraph> ReadOnnx(absl::string_view bytes);

}  // namespace quantize
