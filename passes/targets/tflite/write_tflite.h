#pragma once

#include <string>

#include "passes/pass.h"
#include "passes/targets/write_options.h"

namespace quantize {

// The bytes of a TensorFlow Lite model for a typed fake-quant graph. What lies between quantizers becomes int8
// operators where it can, and float ones elsewhere. Fails with all the nodes that TensorFlow Lite cannot express.
absl::StatusOr<std::string> WriteTflite(const Graph& graph, const WriteOptions& options, PassContext& context);

}  // namespace quantize
