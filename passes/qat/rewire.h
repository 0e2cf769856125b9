#pragma once

#include <vector>

#include "rewriter/graph/graph.h"

namespace quantize::qat {

// The quantizers pass gradients straight through, so no gradient has to be added to a backward pass. But it also reads
// the values of the forward pass, and must read a rounded one wherever the op that it differentiates does.
//
// Returns the inputs that must read the rounded `value` if the nodes `readers` are to; if `readers` is empty, if all
// are to. These may include further forward ops, whose gradients cannot be told from those of `readers`.
// Fails if the gradient of the value's producer cannot be told from them either.
absl::StatusOr<std::vector<Use>> UsesToRound(Value value, const std::vector<const Node*>& readers);

}  // namespace quantize::qat
