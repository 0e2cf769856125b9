#pragma once

#include "rewriter/runtime/fused/graph_reader.h"
#include "rewriter/runtime/fused/step.h"

namespace quantize::fused {

// The elementwise float arithmetic that ends at `value`, back to a shared value or to one for which `has_recipe` holds.
StepPtr MatchFloatChain(const GraphReader& reader, Value value, absl::FunctionRef<bool(Value)> has_recipe);

}  // namespace quantize::fused
