#include "passes/lower/codes.h"

#include <algorithm>
#include <cmath>

namespace quantize {

std::vector<Value> CodeWriter::CodeRange(int zero_point, double step) {
  const auto write = [&] {
    return std::vector{patch_.Scalar("codes_min", static_cast<float>(-zero_point * step)),
                       patch_.Scalar("codes_max", static_cast<float>((255 - zero_point) * step))};
  };
  if (step != 1) return write();
  std::vector<Value>& range = unit_ranges_[zero_point];
  if (range.empty()) range = write();
  return range;
}

Value CodeWriter::Weights(Tensor stored) {
  const auto known = weights_.find(stored.bytes());
  if (known != weights_.end() && *known->second.constant() == stored) return known->second;
  const Value written = patch_.Const("weights", std::move(stored));
  weights_.emplace(written.constant()->bytes(), written);
  return written;
}

Value CodeWriter::Centered(const Codes& codes, double step) {
  const std::vector<Value> range = CodeRange(codes.grid.zero_point, step);
  return patch_.Typed(DType::kQuint8, "Dequantize", {codes.value, range[0], range[1]});
}

Codes CodeWriter::Pack(Value whole_numbers, const Grid& grid) {
  const std::vector<Value> range = CodeRange(grid.zero_point);
  return {patch_.Typed(DType::kQuint8, "QuantizeV2", {whole_numbers, range[0], range[1]}), grid};
}

Codes CodeWriter::Round(Value steps, const Grid& grid, Range clamp) {
  Value rounded = patch_.Float("Rint", {steps});
  const int lowest = NearestCode(clamp.min, grid);
  const int highest = NearestCode(clamp.max, grid);
  if (lowest > 0 || highest < 255) {
    rounded =
        patch_.Float("ClipByValue", {rounded, patch_.Scalar("lowest", static_cast<float>(lowest - grid.zero_point)),
                                     patch_.Scalar("highest", static_cast<float>(highest - grid.zero_point))});
  }
  return Pack(rounded, grid);
}

Value CodeWriter::Scale(const Unscaled& x, double factor) {
  std::vector<float> multipliers;
  for (const double scale : x.scale) multipliers.push_back(static_cast<float>(scale * factor));
  return patch_.Float("Mul", {x.value, patch_.Const("multiplier", Tensor::Of(x.scale_dims, multipliers))});
}

Value CodeWriter::Cast(Value x, DType from, DType to) {
  return patch_.Add("Cast", {x}, {{"SrcT", from}, {"DstT", to}});
}

Value CodeWriter::Bitcast(Value x, DType from, DType to) {
  if (x.node->Is("Bitcast") && x.node->attr<DType>("T") == to) return x.node->input(0);
  return patch_.Typed(from, "Bitcast", {x}, {{"type", to}});
}

Codes CodeWriter::Pad(const Codes& codes, Value paddings, DType paddings_dtype, int code) {
  const Value padded = patch_.Typed(DType::kUint8, "PadV2",
                                    {Bitcast(codes.value, DType::kQuint8, DType::kUint8), paddings,
                                     patch_.Const("padding_code", Tensor::Scalar(static_cast<uint8_t>(code)))},
                                    {{"Tpaddings", paddings_dtype}});
  return {Bitcast(padded, DType::kUint8, DType::kQuint8), codes.grid};
}

std::vector<double> ExactSteps(std::vector<double> steps) {
  const double unit = std::ldexp(1.0, std::ilogb(*std::max_element(steps.begin(), steps.end())) - 14);
  for (double& step : steps) step = std::max(std::round(step / unit), 1.0) * unit;
  return steps;
}

int NearestCode(double value, const Grid& grid) {
  const double code = std::floor(value / grid.scale + 0.5) + grid.zero_point;
  return code >= grid.min_code ? static_cast<int>(std::min<double>(code, grid.max_code)) : grid.min_code;
}

}  // namespace quantize
