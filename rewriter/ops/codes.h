#pragma once

#include "rewriter/ops/call.h"
#include "rewriter/ops/shapes.h"

// TensorFlow's conversions between reals and the codes of its quantized types, to the bit.
namespace quantize::ops {

// The reals that the lowest and the highest code stand for.
struct Range {
  // From two scalar inputs, the first of which is `index`.
  static Range OfInputs(const Call& call, int index) { return {call.scalar(index), call.scalar(index + 1)}; }

  bool operator==(const Range&) const = default;

  float low;
  float high;
};

struct CodeLimits {
  explicit CodeLimits(DType dtype);

  double steps() const { return static_cast<double>(highest - lowest); }

  int64_t lowest;
  int64_t highest;
};

// The MIN_FIRST rule in double precision, not clamped to the type's codes. CodeOf(0) is the zero point.
int64_t CodeOf(float value, Range range, DType dtype);
// Its inverse.
float ValueOf(int64_t code, Range range, DType dtype);

// The MIN_FIRST rules for whole tensors, which compute in float.
Tensor QuantizeMinFirst(const Tensor& x, Range range, DType dtype);
Tensor DequantizeMinFirst(const Tensor& codes, Range range);

// Eight-bit codes less their zero point, as floats. Fails if zero lies outside the range.
Result Centered(const Tensor& codes, Range range);

// Input 0 around the attribute `axis`, along which each slice has its own range. It is one slice if that is -1.
absl::StatusOr<AxisSplit> SplitForRanges(const Call& call);

// Adds the two outputs that state a range.
absl::Status YieldRange(Call& call, absl::FunctionRef<Range()> compute);
// The same for the qint32 products of inputs 0 and 1, whose ranges are inputs 2 to 5.
absl::Status YieldProductRange(Call& call);
// The same for a range that is handed on from two inputs.
absl::Status ForwardRange(Call& call, int index);

}  // namespace quantize::ops
