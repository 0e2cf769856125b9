#include <limits>

#include "rewriter/ops/arithmetic.h"
#include "rewriter/ops/codes.h"
#include "rewriter/ops/registry.h"

namespace quantize::ops {
namespace {

enum class Mode { kMinCombined, kMinFirst, kScaled };

absl::StatusOr<Mode> ParseMode(const Call& call) {
  const auto mode = call.attr<std::string>("mode", "MIN_COMBINED");
  if (mode == "MIN_FIRST") return Mode::kMinFirst;
  if (mode == "SCALED") return Mode::kScaled;
  REQUIRE(mode == "MIN_COMBINED", "mode is '%s', but must be MIN_COMBINED, MIN_FIRST or SCALED", mode);
  return Mode::kMinCombined;
}

// Converts each slice of input 0 under its own range, from inputs 1 and 2.
Result ConvertSlices(const Call& call, absl::FunctionRef<Tensor(const Tensor&, Range)> convert) {
  ASSIGN_OR_RETURN(const AxisSplit split, SplitForRanges(call));
  const std::vector<float> lows = call.input(1).ToFloats(), highs = call.input(2).ToFloats();
  REQUIRE(split.size > 0 && lows.size() == split.size && highs.size() == split.size, "it needs %d ranges", split.size);
  const Tensor x = call.input(0).Reshaped({split.outer, split.size, split.inner});
  std::vector<Tensor> slices;
  for (int64_t i = 0; i < split.size; ++i) {
    REQUIRE(!(lows[i] > highs[i]), "its range [%g, %g] is reversed", lows[i], highs[i]);
    slices.push_back(convert(split.size == 1 ? x : SliceAxis(x, 1, i, 1), {lows[i], highs[i]}));
  }
  return split.size == 1 ? slices[0] : Concat(slices, 1);
}

// To include zero, and to be at least a fraction of its magnitude wide.
Range Widen(Range range, float fraction) {
  const float least_width = std::max({1.0f, std::abs(range.low), std::abs(range.high)}) * fraction;
  const float low = std::min(range.low, 0.0f);
  return {low, std::max({range.high, low + least_width, 0.0f})};
}

float Clamp(float x, Range range) { return std::max(std::min(x, range.high), range.low); }

float LowestScaledCode(const Call& call, const CodeLimits& limits) {
  return static_cast<float>(limits.lowest + (call.attr<bool>("narrow_range") ? 1 : 0));
}

// How far MIN_COMBINED shifts the codes of a signed type.
float SignedShift(const CodeLimits& limits) { return static_cast<float>(-limits.lowest); }

Tensor QuantizeMinCombined(const Tensor& x, Range range, const CodeLimits& limits) {
  const auto scale = static_cast<float>(limits.steps() / (range.high - range.low));
  const float shift = SignedShift(limits);
  // The cast to the codes' type truncates.
  if (shift == 0) return Map<float>(x, [=](float value) { return (Clamp(value, range) - range.low) * scale + 0.5f; });
  return Map<float>(x, [=](float value) { return std::round((Clamp(value, range) - range.low) * scale - shift); });
}

// Changes the range to what the codes cover.
Tensor QuantizeScaled(const Call& call, const Tensor& x, Range& range, const CodeLimits& limits) {
  constexpr float kLargest = std::numeric_limits<float>::max();
  const float lowest = LowestScaledCode(call, limits);
  const auto highest = static_cast<float>(limits.highest);
  const float scale = std::min(lowest * range.low > 0 ? lowest / range.low : kLargest,
                               highest * range.high > 0 ? highest / range.high : kLargest);
  range = {lowest / scale, highest / scale};
  const bool to_even = call.attr<std::string>("round_mode") == "HALF_TO_EVEN";
  return Map<float>(x, [&](float value) {
    const float steps = Clamp(value, range) * scale;
    return to_even ? std::rint(steps) : std::round(steps);
  });
}

absl::Status Quantize(Call& call) {
  ASSIGN_OR_RETURN(const Mode mode, ParseMode(call));
  const DType dtype = call.type_attr("T");
  REQUIRE(IsQuantized(dtype), "T is %s, but must be a quantized type", ToString(dtype));
  const TensorType bounds{DType::kFloat, call.attr<int64_t>("axis", -1) == -1 ? Shape::Scalar() : call.shape(1)};
  return call.YieldAll({{dtype, call.shape(0)}, bounds, bounds}, [&]() -> Results {
    std::vector<float> lows, highs;
    const auto encode = [&](const Tensor& x, Range asked) {
      Range range = Widen(asked, call.attr<float>("ensure_minimum_range", 0.01f));
      const CodeLimits limits(dtype);
      Tensor codes = mode == Mode::kMinFirst ? QuantizeMinFirst(x, range, dtype)
                     : mode == Mode::kScaled ? QuantizeScaled(call, x, range, limits)
                                             : QuantizeMinCombined(x, range, limits);
      lows.push_back(range.low);
      highs.push_back(range.high);
      return codes;
    };
    ASSIGN_OR_RETURN(const Tensor codes, ConvertSlices(call, encode));
    return std::vector{codes, Tensor::Vector(lows), Tensor::Vector(highs)};
  });
}

absl::Status Dequantize(Call& call) {
  ASSIGN_OR_RETURN(const Mode mode, ParseMode(call));
  return call.Yield(call.type_attr("dtype", DType::kFloat), call.shape(0), [&] {
    return ConvertSlices(call, [&](const Tensor& codes, Range range) {
      if (mode == Mode::kMinFirst) return DequantizeMinFirst(codes, range);
      const CodeLimits limits(codes.dtype());
      if (mode == Mode::kScaled) {
        float step = range.high / static_cast<float>(limits.highest);
        if (limits.lowest < 0) step = std::max(step, range.low / LowestScaledCode(call, limits));
        return Map<float>(codes, [=](float code) { return code * step; });
      }
      const float step = (range.high - range.low) / static_cast<float>(limits.steps());
      return Map<float>(codes,
                        [=, shift = SignedShift(limits)](float code) { return (code + shift) * step + range.low; });
    });
  });
}

}  // namespace

OpTable QuantizeOps() {
  return {
      {"QuantizeV2", "float float float", Quantize},
      {"Dequantize", "code float float", Dequantize},
  };
}

}  // namespace quantize::ops
