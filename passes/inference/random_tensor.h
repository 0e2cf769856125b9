#pragma once

#include <cstdint>

#include "rewriter/graph/tensor.h"

// Floats that depend only on their seed. The standard library's distributions differ between its implementations.
namespace quantize::inference {

Tensor RandomUniformTensor(const Dims& dims, double low, double high, uint64_t seed);

// Standard normal values; those beyond `limit` are drawn again.
Tensor RandomNormalTensor(const Dims& dims, double limit, uint64_t seed);

}  // namespace quantize::inference
