#pragma once

#include "passes/quantize/computation.h"
#include "rewriter/ops/grid.h"

namespace quantize {

// Whether a table is x * relu6(x + 3) / 6 on every code of its operand's grid, however it is spelled.
bool IsHardSwish(const Computation& table, const Grid& operand);

}  // namespace quantize
