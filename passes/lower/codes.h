#pragma once

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "passes/samples/range.h"
#include "rewriter/graph/patch.h"
#include "rewriter/ops/grid.h"

namespace quantize {

// A quint8 tensor and what its codes stand for.
struct Codes {
  Value value;
  Grid grid;
};

// A float tensor, usually of whole numbers, that is yet to be multiplied by `scale`.
struct Unscaled {
  Value value;
  std::vector<double> scale;
  // Those of the scale's tensor; it broadcasts.
  Dims scale_dims;
};

// Writes the steps that all recipes share. Range inputs are in code units, so that every scale that TensorFlow derives
// from them is exactly 1 and none of its own rounding is left.
class CodeWriter {
 public:
  explicit CodeWriter(Patch& patch) : patch_(patch) {}

  Patch& patch() { return patch_; }

  // The min and max inputs of a quantized op for codes with this zero point, each step worth `step`.
  std::vector<Value> CodeRange(int zero_point, double step = 1);

  // A constant that is written once, however many layers have these weights.
  Value Weights(Tensor stored);

  // (code - zero_point) * step, which is exact for a step from ExactSteps().
  Value Centered(const Codes& codes, double step = 1);
  // Adds the zero point to whole numbers and saturates.
  Codes Pack(Value whole_numbers, const Grid& grid);
  // Rounds a value in units of the grid's step, clamps it to the real range `clamp`, and packs it.
  Codes Round(Value steps, const Grid& grid, Range clamp);
  // x.value * x.scale * factor.
  Value Scale(const Unscaled& x, double factor = 1);
  Value Cast(Value x, DType from, DType to);
  Value Bitcast(Value x, DType from, DType to);
  Codes Pad(const Codes& codes, Value paddings, DType paddings_dtype, int code);

 private:
  Patch& patch_;
  absl::flat_hash_map<int, std::vector<Value>> unit_ranges_;
  // By the bytes of their tensors.
  absl::flat_hash_map<absl::string_view, Value> weights_;
};

// The nearest multipliers n / 2^e with one e and every n in 1..2^15: their products with codes, and the sum of two
// such products, are exact in float.
std::vector<double> ExactSteps(std::vector<double> steps);

// The code nearest to a real value.
int NearestCode(double value, const Grid& grid);

}  // namespace quantize
