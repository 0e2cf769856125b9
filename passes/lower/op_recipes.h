#pragma once

#include <span>

#include "passes/lower/codes.h"
#include "passes/quantize/computation.h"

namespace quantize {

// Each takes the codes of the computation's operands, and gives its result on `grid`.
Codes EmitAdd(CodeWriter& writer, const Computation& add, std::span<const Codes> operands, const Grid& grid);
Codes EmitResidualAdd(CodeWriter& writer, const Computation& add, const Unscaled& sum, const Codes& skip,
                      const Grid& grid);
Codes EmitConcat(CodeWriter& writer, const Computation& concat, std::span<const Codes> operands, const Grid& grid);
absl::StatusOr<Codes> EmitTable(CodeWriter& writer, const Computation& table, const Codes& operand, const Grid& grid);

// These give the computation's core, yet to be scaled.
Unscaled EmitMul(CodeWriter& writer, std::span<const Codes> operands);
Unscaled EmitMean(CodeWriter& writer, const Node& mean, const Codes& operand);
Unscaled EmitAveragePool(CodeWriter& writer, const Node& pool, const Codes& operand);

// One result for each output of the node, on the operand's grid.
std::vector<Codes> EmitSelection(CodeWriter& writer, const Node& node, const Codes& operand);

}  // namespace quantize
