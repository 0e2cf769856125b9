#pragma once

#include <span>

#include "passes/pass.h"

namespace quantize {

// The passes of MakePortable(), in the order it runs them.
std::span<const Pass> PortablePasses();

// The last step before a graph is written: makes it import, and compute the same, in TensorFlow 1.14 and 2.x.
absl::Status MakePortable(Graph& graph, PassContext& context);

}  // namespace quantize
