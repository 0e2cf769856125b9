#pragma once

#include <optional>

#include "passes/samples/range.h"
#include "rewriter/graph/patch.h"
#include "rewriter/ops/grid.h"

namespace quantize::classic {

// A quantized tensor with the two scalars that say what its lowest and highest code stand for.
struct Ranged {
  static Ranged OutputsOf(Value op) { return {op, op.node->output(1), op.node->output(2)}; }

  Value value;
  Value min;
  Value max;
};

// Of quint8. It has no grid if its range is found at run time.
struct Bytes : Ranged {
  std::optional<Grid> grid;
};

// Of qint32.
struct Sums : Ranged {
  // No real value is larger in magnitude, whatever the input.
  double reach = 0;
};

// The nearest grid of 256 codes whose step has 16 significant bits. Its bounds are then exact in float, and every
// version of TensorFlow derives the same step and zero point from them.
Grid ExactGrid(const Grid& grid);
// The same for a grid that holds `values`.
Grid ExactGridFor(Range values);

// Requantize multiplies in 64 bits, and wraps around instead of saturating for a value 2^15 steps from zero.
bool Wraps(double reach, const Grid& grid);

// Wherever these take a grid, none means the least and greatest value at run time.
Bytes Quantize(Patch& patch, Value real, int rank, const std::optional<Grid>& grid);
Bytes Requantize(Patch& patch, const Sums& sums, const std::optional<Grid>& grid);
Value Dequantize(Patch& patch, const Bytes& bytes);
Value Dequantize(Patch& patch, const Sums& sums);

// Gives stored codes their range.
Bytes WithRange(Patch& patch, Value codes, const Grid& grid);
Bytes Constant(Patch& patch, absl::string_view name, const std::vector<float>& values, const Grid& grid);

// The order in which the ops with two operands take them.
std::vector<Value> Operands(const Ranged& a, const Ranged& b);

// An op that hands its first operand's range on. `further` are its inputs between the codes and the range.
Bytes KeepingRange(Patch& patch, absl::string_view op, const Bytes& x, Attrs attrs, std::vector<Value> further = {});

}  // namespace quantize::classic
