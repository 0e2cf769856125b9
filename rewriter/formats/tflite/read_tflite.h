#pragma once

#include "rewriter/formats/graph_io.h"

namespace quantize {

bool IsTflite(absl::string_view bytes);

// The main subgraph of a TensorFlow Lite model, as TensorFlow ops with FakeQuant nodes on the file's grids. A quantized
// input or output becomes the float that it stands for. Fails where the file breaks the 8-bit specification, since the
// runtime's kernels would then compute something else than the grids say.
absl::StatusOr<MetaGraph> ReadTflite(absl::string_view bytes);

}  // namespace quantize
