#pragma once

#include <span>

#include "passes/pass.h"

namespace quantize {

// The passes of Simplify(), in the order it runs them.
std::span<const Pass> SimplifyPasses();

// Brings a frozen float graph to the canonical form of docs/passes.md, by running its passes until none finds work.
absl::Status Simplify(Graph& graph, PassContext& context);

int64_t ConstantBytes(const Graph& graph);

}  // namespace quantize
