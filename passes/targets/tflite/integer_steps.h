#pragma once

#include "passes/quantize/computation.h"
#include "passes/targets/tflite/translation.h"

namespace quantize::tflite {

// The codes of an activation quantizer's result, by int8 operators from the codes of the computation's operands.
absl::StatusOr<TensorId> ComputeCodes(Translation& out, const Node& quantizer, const Computation& computation);

// The same from the quantizer's input as it is held, be that reals or codes.
TensorId RoundToCodes(Translation& out, const Node& quantizer);

// From the codes of its input, on the grid that the specification fixes.
TensorId IntegerSoftmax(Translation& out, const Node& softmax);

// Rows of an int8 table with a scale for each column, as reals.
absl::Status LookUpEmbedding(Translation& out, const Node& gather, const Weights& table);

// The int8 code nearest to `value`, as a scalar on that grid.
TensorId CodeConstant(Translation& out, float value, const Grid& grid);

// The grid of int8 codes that holds a quantizer's, which may have fewer steps.
Grid FullGridOf(const Node& quantizer);

}  // namespace quantize::tflite
