#pragma once

#include <span>

#include "quant_kernels/operators.h"

namespace quantize::kernels {

// One elementwise operation on a running value. Taken as `shape`, the value has every row of a group combined with
// that group's one row of `operand`.
struct FloatLink {
  FloatOp op;
  const float* operand;
  Matrices shape;
};

// Applies the links in turn to `count` floats, a block at a time so that only the result leaves the cache.
void RunFloatChain(Context& context, const float* input, int64_t count, std::span<const FloatLink> links,
                   float* output);

}  // namespace quantize::kernels
