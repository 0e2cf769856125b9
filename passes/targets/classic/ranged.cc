#include "passes/targets/classic/ranged.h"

#include <cmath>

#include "passes/lower/codes.h"
#include "passes/quantize/insert_fake_quant.h"

namespace quantize::classic {
namespace {

Attrs MinFirst() { return {{"mode", std::string("MIN_FIRST")}}; }

Ranged ConstantRange(Patch& patch, Value value, const Grid& grid) {
  return {value, patch.Scalar("min", grid.low()), patch.Scalar("max", grid.high())};
}

Ranged Extremes(Patch& patch, Value real) {
  const Value flat = patch.Reshape(DType::kFloat, real, {-1}), axis = patch.Indices("axis", {0});
  const Attrs attrs = {{"keep_dims", false}, {"Tidx", DType::kInt32}};
  return {real, patch.Float("Min", {flat, axis}, attrs), patch.Float("Max", {flat, axis}, attrs)};
}

// oneDNN takes MIN_FIRST over, and then fails above rank 5. With zero on a code, the default mode differs only in ties.
Ranged QuantizeWithin(Patch& patch, const Ranged& real, int rank) {
  return Ranged::OutputsOf(
      patch.Typed(DType::kQuint8, "QuantizeV2", {real.value, real.min, real.max}, rank > 5 ? Attrs() : MinFirst()));
}

Value DequantizeFrom(Patch& patch, DType dtype, const Ranged& codes) {
  return patch.Typed(dtype, "Dequantize", {codes.value, codes.min, codes.max}, MinFirst());
}

}  // namespace

Grid ExactGrid(const Grid& grid) {
  const double unit = std::ldexp(1.0, std::ilogb(grid.scale) - 15);
  return {static_cast<float>(std::round(grid.scale / unit) * unit), grid.zero_point};
}

Grid ExactGridFor(Range values) {
  const Range range = RangeOnGrid(values);
  return ExactGrid(NudgedGrid(range.min, range.max));
}

bool Wraps(double reach, const Grid& grid) { return !(reach < 32000.0 * grid.scale); }

Bytes Quantize(Patch& patch, Value real, int rank, const std::optional<Grid>& grid) {
  if (!grid) return {QuantizeWithin(patch, Extremes(patch, real), rank)};
  const Grid exact = ExactGrid(*grid);
  if (grid->min_code > 0 || grid->max_code < 255) {
    real =
        patch.Float("ClipByValue", {real, patch.Scalar("lowest", grid->low()), patch.Scalar("highest", grid->high())});
  }
  // QuantizeV2 widens a range that spans less than 0.01. A power of two gets past that and changes no code.
  constexpr float kLeastStep = 0x1p-14f;
  if (exact.scale >= kLeastStep) return {QuantizeWithin(patch, ConstantRange(patch, real, exact), rank), exact};
  const float gain = std::ldexp(kLeastStep, -std::ilogb(exact.scale));
  const Value magnified = patch.Float("Mul", {real, patch.Scalar("gain", gain)});
  const Ranged codes =
      QuantizeWithin(patch, ConstantRange(patch, magnified, {exact.scale * gain, exact.zero_point}), rank);
  return WithRange(patch, codes.value, exact);
}

Bytes Requantize(Patch& patch, const Sums& sums, const std::optional<Grid>& grid) {
  Bytes wanted;
  if (grid) {
    wanted = WithRange(patch, sums.value, *grid);
  } else {
    wanted.min = patch.Add("RequantizationRange", {sums.value, sums.min, sums.max}, {{"Tinput", DType::kQint32}});
    // Without zero in the range, QuantizedRelu and the padding of QuantizedConv2D go wrong.
    wanted.max = patch.Float("Maximum", {wanted.min.node->output(1), patch.Scalar("zero", 0)});
  }
  return {Ranged::OutputsOf(patch.Add("Requantize", {sums.value, sums.min, sums.max, wanted.min, wanted.max},
                                      {{"Tinput", DType::kQint32}, {"out_type", DType::kQuint8}})),
          wanted.grid};
}

Value Dequantize(Patch& patch, const Bytes& bytes) { return DequantizeFrom(patch, DType::kQuint8, bytes); }
Value Dequantize(Patch& patch, const Sums& sums) { return DequantizeFrom(patch, DType::kQint32, sums); }

Bytes WithRange(Patch& patch, Value codes, const Grid& grid) {
  const Grid exact = ExactGrid(grid);
  return {ConstantRange(patch, codes, exact), exact};
}

Bytes Constant(Patch& patch, absl::string_view name, const std::vector<float>& values, const Grid& grid) {
  std::vector<uint8_t> codes;
  for (const float value : values) codes.push_back(NearestCode(value, grid));
  return WithRange(patch, patch.Const(name, Tensor::Vector(codes).Bitcast(DType::kQuint8)), grid);
}

std::vector<Value> Operands(const Ranged& a, const Ranged& b) { return {a.value, b.value, a.min, a.max, b.min, b.max}; }

Bytes KeepingRange(Patch& patch, absl::string_view op, const Bytes& x, Attrs attrs, std::vector<Value> further) {
  further.insert(further.begin(), x.value);
  further.insert(further.end(), {x.min, x.max});
  return {Ranged::OutputsOf(patch.Add(op, std::move(further), std::move(attrs))), x.grid};
}

}  // namespace quantize::classic
