#include "rewriter/ops/codes.h"

#include "rewriter/ops/arithmetic.h"

namespace quantize::ops {
namespace {

double WidthInDouble(Range range, const CodeLimits& limits) {
  return (range.high - range.low) * ((limits.steps() + 1) / limits.steps());
}

}  // namespace

CodeLimits::CodeLimits(DType dtype) {
  const int64_t count = int64_t{1} << (8 * SizeOf(dtype));
  lowest = dtype == DType::kQuint8 || dtype == DType::kQuint16 ? 0 : -count / 2;
  highest = lowest + count - 1;
}

int64_t CodeOf(float value, Range range, DType dtype) {
  const CodeLimits limits(dtype);
  if (range.low == range.high) return limits.lowest;
  const double scale = (limits.steps() + 1) / WidthInDouble(range, limits);
  return SaturateToInteger(std::round(value * scale) - std::round(range.low * scale)) + limits.lowest;
}

float ValueOf(int64_t code, Range range, DType dtype) {
  if (range.low == range.high) return range.low;
  const CodeLimits limits(dtype);
  const double step = WidthInDouble(range, limits) / (limits.steps() + 1);
  const double origin = std::round(range.low / static_cast<float>(step)) * static_cast<float>(step);
  return static_cast<float>(origin + static_cast<double>(code - limits.lowest) * step);
}

Tensor QuantizeMinFirst(const Tensor& x, Range range, DType dtype) {
  const CodeLimits limits(dtype);
  const float scale = range.low == range.high ? 0 : static_cast<float>(limits.steps() / (range.high - range.low));
  const auto lowest = static_cast<float>(limits.lowest);
  const float highest = std::min(static_cast<float>(limits.highest), 0x1p31f - 128);
  const float origin = std::round(range.low * scale) - lowest;
  const auto encode = [=](float value) { return std::clamp(std::round(value * scale) - origin, lowest, highest); };
  return Map<float>(x, encode).CastTo(dtype);
}

Tensor DequantizeMinFirst(const Tensor& codes, Range range) {
  const CodeLimits limits(codes.dtype());
  const auto step = static_cast<float>((range.high - range.low) / limits.steps());
  const float origin = range.low == range.high ? range.low : std::round(range.low / step) * step;
  const float offset = origin - static_cast<float>(limits.lowest) * step;
  return Map<float>(codes, [=](float code) { return offset + code * step; });
}

Result Centered(const Tensor& codes, Range range) {
  if (SizeOf(codes.dtype()) != 1) return Unsupported("it cannot be evaluated on %s", ToString(codes.dtype()));
  const CodeLimits limits(codes.dtype());
  const int64_t zero = CodeOf(0, range, codes.dtype());
  if (zero < limits.lowest || zero > limits.highest) {
    return Unsupported("the range [%g, %g] of its input must include zero", range.low, range.high);
  }
  return Map<float>(codes, [origin = static_cast<float>(zero)](float code) { return code - origin; });
}

absl::StatusOr<AxisSplit> SplitForRanges(const Call& call) {
  const Tensor& x = call.input(0);
  const auto listed = call.attr<int64_t>("axis", -1);
  if (listed == -1) return AxisSplit({1, x.size()}, 0);
  ASSIGN_OR_RETURN(const int axis, ResolveAxis(listed, x.rank()));
  return AxisSplit(x.dims(), axis);
}

absl::Status YieldRange(Call& call, absl::FunctionRef<Range()> compute) {
  const TensorType bound{DType::kFloat, Shape::Scalar()};
  return call.YieldAll({bound, bound}, [&] {
    const Range range = compute();
    return std::vector{Tensor::Scalar(range.low), Tensor::Scalar(range.high)};
  });
}

absl::Status YieldProductRange(Call& call) {
  return YieldRange(call, [&] {
    const auto step = [&](int operand) {
      const Range range = Range::OfInputs(call, 2 + 2 * operand);
      return (range.high - range.low) / static_cast<float>(CodeLimits(call.dtype(operand)).steps());
    };
    const float bound = step(0) * step(1) * 0x1p31f;
    return Range{-bound, bound};
  });
}

absl::Status ForwardRange(Call& call, int index) {
  return YieldRange(call, [&] { return Range::OfInputs(call, index); });
}

}  // namespace quantize::ops
