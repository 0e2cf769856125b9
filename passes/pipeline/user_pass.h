#pragma once

#include "passes/quantize.h"

namespace quantize {

// Runs it as RunPasses() runs one of ours, and returns whether it changed the graph.
absl::StatusOr<bool> RunUserPass(const UserPass& pass, Graph& graph, PassContext& context);

}  // namespace quantize
