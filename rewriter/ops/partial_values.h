#pragma once

#include "rewriter/ops/registry.h"

namespace quantize::ops {

// Adds to the output types of an inferred call the elements that follow from the known elements of its inputs.
void InferElements(const OpDef& def, Call& call);

}  // namespace quantize::ops
