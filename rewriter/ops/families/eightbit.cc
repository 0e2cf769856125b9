#include "rewriter/ops/arithmetic.h"
#include "rewriter/ops/codes.h"
#include "rewriter/ops/registry.h"

// The arithmetic on codes that graph_transforms emits, with TensorFlow's roundings.
namespace quantize::ops {
namespace {

constexpr DType kWide = DType::kQint32;

int64_t ClampToCodes(int64_t code, DType dtype) {
  const CodeLimits limits(dtype);
  return std::clamp(code, limits.lowest, limits.highest);
}

int64_t ClampedCodeOf(float value, Range range, DType dtype) {
  return ClampToCodes(CodeOf(value, range, dtype), dtype);
}

// Each code as the nearest one of another range and type.
Tensor Recode(const Tensor& codes, Range from, Range to, DType dtype) {
  return Map<int64_t>(codes,
                      [&](int64_t code) { return ClampedCodeOf(ValueOf(code, from, codes.dtype()), to, dtype); });
}

// The same for qint32 to quint8, in fixed point with 16 fractional bits. It wraps far outside the range.
Tensor RecodeToBytes(const Tensor& codes, Range from, Range to) {
  const double width = to.high - to.low;
  if (width == 0) return Tensor(DType::kQuint8, codes.dims());
  const int64_t gain = SaturateToInteger(255.0 * 65536 * (from.high - from.low) / width);
  const auto middle = static_cast<float>((from.low + from.high) / 2.0);
  const int64_t center = SaturateToInteger(middle * static_cast<float>(255 / width) * 65536);
  const int64_t origin = SaturateToInteger(std::round(65536 * (to.low * 255.0) / width));
  return Map<int32_t>(codes, [=](int32_t code) {
    return static_cast<uint8_t>(std::clamp<int64_t>(((code * gain >> 32) + center - origin + 32768) >> 16, 0, 255));
  });
}

absl::Status Requantize(Call& call) {
  const DType dtype = call.type_attr("out_type");
  REQUIRE(IsQuantized(dtype), "out_type is %s, but must be a quantized type", ToString(dtype));
  RETURN_IF_ERROR(call.Yield(dtype, call.shape(0), [&]() -> Result {
    const Range from = Range::OfInputs(call, 1), to = Range::OfInputs(call, 3);
    REQUIRE(to.low <= 0 && to.low <= to.high, "its range [%g, %g] must rise from zero or below", to.low, to.high);
    if (call.dtype(0) == kWide && dtype == DType::kQuint8) return RecodeToBytes(call.input(0), from, to);
    return QuantizeMinFirst(DequantizeMinFirst(call.input(0), from), to, dtype);
  }));
  return ForwardRange(call, 3);
}

absl::Status RequantizationRange(Call& call) {
  return YieldRange(call, [&] {
    const Ints codes = *call.ints(0);
    if (codes.empty()) return Range{0, 0};
    const auto [lowest, highest] = std::minmax_element(codes.begin(), codes.end());
    const Range range = Range::OfInputs(call, 1);
    return Range{std::min(0.0f, ValueOf(*lowest, range, call.dtype(0))), ValueOf(*highest, range, call.dtype(0))};
  });
}

// The range of a sum of inputs 0 and 1: their largest bound, times `headroom`.
Range RangeOfSum(const Call& call, float headroom) {
  float largest = 0;
  for (int i = 2; i < 6; ++i) largest = std::max(largest, std::abs(call.scalar(i)));
  return {-largest * headroom, largest * headroom};
}

absl::Status QuantizedBiasAdd(Call& call) {
  constexpr float kHeadroom = 1 << 17;
  REQUIRE(call.shape(0).rank() != 0 && Compatible(call.dim(0, -1), call.dim(1, 0)),
          "the bias %s does not fit the channels of %s", ToString(call.shape(1)), ToString(call.shape(0)));
  RETURN_IF_ERROR(call.Yield(kWide, call.shape(0), [&] {
    const Range range = RangeOfSum(call, kHeadroom);
    const auto lift = [&](int i) {
      return QuantizeMinFirst(DequantizeMinFirst(call.input(i), Range::OfInputs(call, 2 + 2 * i)), range, kWide);
    };
    return Add(lift(0), Add(lift(1), Tensor::Scalar(ClampedCodeOf(0, range, kWide))));
  }));
  return YieldRange(call, [&] { return RangeOfSum(call, kHeadroom); });
}

absl::Status QuantizedAdd(Call& call) {
  constexpr float kHeadroom = 1 << 14;
  ASSIGN_OR_RETURN(const Shape shape, Broadcast(call.shape(0), call.shape(1)));
  RETURN_IF_ERROR(call.Yield(kWide, shape, [&] {
    const Range range = RangeOfSum(call, kHeadroom);
    const int scalar_operand = call.input(0).size() == 1 ? 0 : (call.input(1).size() == 1 ? 1 : -1);
    // A tensor is mapped along the line through the images of codes 0 and 1.
    const auto lift = [&](int i) {
      const Range own = Range::OfInputs(call, 2 + 2 * i);
      if (i == scalar_operand) return Recode(call.input(i), own, range, kWide);
      const int64_t zero = CodeOf(ValueOf(0, own, call.dtype(i)), range, kWide);
      const int64_t slope = CodeOf(ValueOf(1, own, call.dtype(i)), range, kWide) - zero;
      return Map<int64_t>(call.input(i), [=](int64_t code) { return ClampToCodes(zero + code * slope, kWide); });
    };
    return Add(lift(0), lift(1));
  }));
  return YieldRange(call, [&] { return RangeOfSum(call, kHeadroom); });
}

absl::Status QuantizedMul(Call& call) {
  ASSIGN_OR_RETURN(const Shape shape, Broadcast(call.shape(0), call.shape(1)));
  RETURN_IF_ERROR(call.Yield(kWide, shape, [&] {
    const auto centered = [&](int i) {
      return Subtract(call.input(i), Tensor::Scalar(CodeOf(0, Range::OfInputs(call, 2 + 2 * i), call.dtype(i))));
    };
    return Multiply(centered(0), centered(1));
  }));
  return YieldProductRange(call);
}

template <bool kStopsAtSix>
absl::Status QuantizedRelu(Call& call) {
  const DType dtype = call.dtype(0);
  RETURN_IF_ERROR(call.Yield(dtype, call.shape(0), [&] {
    const Range range = Range::OfInputs(call, 1);
    const int64_t low = ClampedCodeOf(0, range, dtype);
    const int64_t high = kStopsAtSix ? ClampedCodeOf(6, range, dtype) : CodeLimits(dtype).highest;
    return Map<int64_t>(call.input(0), [=](int64_t code) { return std::min(std::max(code, low), high); });
  }));
  return ForwardRange(call, 1);
}

// The inputs are x, the mean, the variance, the offset and the scale, each followed by its range.
absl::Status QuantizedBatchNorm(Call& call) {
  constexpr Range kRange{-(1 << 20), 1 << 20};
  for (int i = 3; i < 15; i += 3) RETURN_IF_ERROR(SameSize(call.dim(0, -1), call.dim(i, 0)).status());
  RETURN_IF_ERROR(call.Yield(kWide, call.shape(0), [&] {
    const auto reals = [&](int i) { return DequantizeMinFirst(call.input(i), Range::OfInputs(call, i + 1)); };
    const auto encode = [&](float value) { return ClampedCodeOf(value, kRange, kWide); };
    const auto epsilon = call.attr<float>("variance_epsilon");
    Tensor scale = Map<float>(reals(6), [=](float variance) { return 1 / std::sqrt(variance + epsilon); });
    if (call.attr<bool>("scale_after_normalization")) scale = Multiply(scale, reals(12));
    const Tensor offset = Subtract(reals(9), Multiply(reals(3), scale));
    const Tensor products =
        Multiply(Recode(call.input(0), Range::OfInputs(call, 1), kRange, kWide), Map<float>(scale, encode));
    return Add(Map<int32_t>(products, [one = encode(1)](int32_t product) { return product / one; }),
               Map<float>(offset, encode));
  }));
  return YieldRange(call, [&] { return kRange; });
}

}  // namespace

OpTable EightbitOps() {
  constexpr const char* kOne = "code float:0 float:0";
  constexpr const char* kTwo = "code code float:0 float:0 float:0 float:0";
  return {
      {"Requantize", "code float:0 float:0 float:0 float:0", Requantize},
      {"RequantizationRange", kOne, RequantizationRange},
      {"QuantizedBiasAdd", "code code:1 float:0 float:0 float:0 float:0", QuantizedBiasAdd},
      {"QuantizedAdd", kTwo, QuantizedAdd},
      {"QuantizedMul", kTwo, QuantizedMul},
      {"QuantizedRelu", kOne, QuantizedRelu<false>},
      {"QuantizedRelu6", kOne, QuantizedRelu<true>},
      {"QuantizedBatchNormWithGlobalNormalization",
       "code:4 float:0 float:0 code:1 float:0 float:0 code:1 float:0 float:0 code:1 float:0 float:0 code:1 float:0 "
       "float:0",
       QuantizedBatchNorm},
  };
}

}  // namespace quantize::ops
