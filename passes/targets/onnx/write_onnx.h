#pragma once

#include <string>

#include "passes/pass.h"
#include "passes/targets/write_options.h"

namespace quantize {

// The bytes of an ONNX model in QDQ form, from a typed graph with FakeQuant nodes whose inputs and outputs are set.
// An input of unknown rank gets one. Fails, naming them all, if there are nodes that ONNX cannot express.
absl::StatusOr<std::string> WriteOnnx(Graph& graph, const WriteOptions& options, PassContext& context);

}  // namespace quantize
