#include <cmath>

#include "rewriter/graph/limits.h"
#include "rewriter/ops/codes.h"
#include "rewriter/ops/registry.h"
#include "rewriter/ops/shapes.h"
#include "rewriter/ops/strided.h"

namespace quantize::ops {
namespace {

// Joins `count` inputs from `first` on, each as `part` gives it.
absl::Status YieldJoined(Call& call, int axis_input, int first, int count, absl::FunctionRef<Tensor(int)> part) {
  Shape shape;
  for (int i = first; i < first + count && !shape.has_rank(); ++i) shape = RankOnly(call.shape(i));
  const std::optional<int64_t> listed = call.integer(axis_input);
  if (!shape.has_rank() || !listed) return call.Declare({call.dtype(first), shape});
  ASSIGN_OR_RETURN(const int axis, ResolveAxis(*listed, shape.rank()));
  int64_t total = 0;
  for (int i = first; i < first + count; ++i) {
    const Shape& x = call.shape(i);
    const bool fits = Compatible(x.rank(), shape.rank()) && Unify(shape, WithDim(x, axis, kUnknownDim));
    REQUIRE(fits, "input %d has shape %s, which does not fit %s", i, ToString(x), ToString(shape));
    shape = *Unify(shape, WithDim(x, axis, kUnknownDim));
    total = Plus(total, x.dim(axis));
  }
  return call.Yield(call.dtype(first), WithDim(shape, axis, total), [&] {
    std::vector<Tensor> parts;
    for (int i = first; i < first + count; ++i) parts.push_back(part(i));
    return Concat(parts, axis);
  });
}

template <bool kAxisFirst>
absl::Status ConcatOp(Call& call) {
  const int count = call.num_inputs() - 1;
  return YieldJoined(call, kAxisFirst ? 0 : count, kAxisFirst ? 1 : 0, count, [&](int i) { return call.input(i); });
}

// The inputs are the axis, the parts, their lower bounds and their upper bounds.
absl::Status QuantizedConcat(Call& call) {
  const int count = call.num_inputs() / 3;
  REQUIRE(call.num_inputs() == 3 * count + 1, "it needs a range for each part");
  const auto range_of = [&](int i) { return Range{call.scalar(i + count), call.scalar(i + 2 * count)}; };
  Range all{0, -INFINITY};
  for (int i = 1; i <= count && call.evaluating(); ++i) {
    REQUIRE(call.dtype(i) == call.dtype(1), "its parts differ in type");
    REQUIRE(call.input(i + count).size() == 1 && call.input(i + 2 * count).size() == 1, "its bounds must be scalars");
    all = {std::min(all.low, range_of(i).low), std::max(all.high, range_of(i).high)};
  }
  if (call.evaluating() && CodeLimits(call.dtype(1)).lowest < 0) {
    all.high = std::max(-all.low, std::abs(all.high));
    all.low = -all.high;
  }
  RETURN_IF_ERROR(YieldJoined(call, 0, 1, count, [&](int i) {
    if (range_of(i) == all) return call.input(i);
    return QuantizeMinFirst(DequantizeMinFirst(call.input(i), range_of(i)), all, call.dtype(i));
  }));
  return YieldRange(call, [&] { return all; });
}

absl::Status Pack(Call& call) {
  Shape shape;
  for (int i = 0; i < call.num_inputs(); ++i) {
    ASSIGN_OR_RETURN(shape, SameShape(shape, call.shape(i)));
  }
  if (!shape.has_rank()) return call.Declare({call.dtype(0)});
  ASSIGN_OR_RETURN(const int axis, ResolveAxis(call.attr<int64_t>("axis"), shape.rank() + 1));
  Dims part = shape.dims();
  part.insert(part.begin() + axis, 1);
  return call.Yield(call.dtype(0), WithDim(part, axis, call.num_inputs()), [&] {
    std::vector<Tensor> parts;
    for (int i = 0; i < call.num_inputs(); ++i) parts.push_back(call.input(i).Reshaped(part));
    return Concat(parts, axis);
  });
}

absl::StatusOr<int64_t> OutputCount(const Call& call, const char* name) {
  const int64_t count = call.attr<int64_t>(name, -1);
  REQUIRE(count >= 0 && count <= limits::kNodeOutputs,
          "its attribute %s is missing, negative or beyond the limit of %d", name, limits::kNodeOutputs);
  return count;
}

absl::Status DeclareParts(Call& call, int64_t count, const TensorType& type) {
  for (int64_t i = 0; i < count; ++i) RETURN_IF_ERROR(call.Declare(type));
  return absl::OkStatus();
}

absl::Status Unpack(Call& call) {
  ASSIGN_OR_RETURN(const int64_t count, OutputCount(call, "num"));
  const Shape& x = call.shape(0);
  if (!x.has_rank()) return DeclareParts(call, count, {call.dtype(0)});
  ASSIGN_OR_RETURN(const int axis, ResolveAxis(call.attr<int64_t>("axis"), x.rank()));
  RETURN_IF_ERROR(SameSize(x.dim(axis), count).status());
  for (int64_t i = 0; i < count; ++i) {
    RETURN_IF_ERROR(
        call.Yield(call.dtype(0), WithoutAxis(x, axis), [&] { return SliceAxis(call.input(0), axis, i, 1); }));
  }
  return absl::OkStatus();
}

// `sizes` gives the parts of an axis of the given size.
absl::Status YieldParts(Call& call, int data, int axis_input,
                        absl::FunctionRef<absl::StatusOr<Dims>(int64_t count, int64_t extent)> sizes) {
  ASSIGN_OR_RETURN(const int64_t count, OutputCount(call, "num_split"));
  const Shape& x = call.shape(data);
  if (!x.has_rank() || !call.integer(axis_input)) return DeclareParts(call, count, {call.dtype(data), RankOnly(x)});
  ASSIGN_OR_RETURN(const int axis, ResolveAxis(*call.integer(axis_input), x.rank()));
  ASSIGN_OR_RETURN(const Dims parts, sizes(count, x.dim(axis)));
  int64_t first = 0;
  for (const int64_t size : parts) {
    RETURN_IF_ERROR(call.Yield(call.dtype(data), WithDim(x, axis, size),
                               [&] { return SliceAxis(call.input(data), axis, first, size); }));
    first += size;
  }
  return absl::OkStatus();
}

absl::Status Split(Call& call) {
  return YieldParts(call, 1, 0, [](int64_t count, int64_t extent) -> absl::StatusOr<Dims> {
    ASSIGN_OR_RETURN(const int64_t size, DivideEvenly(extent, count));
    return Dims(count, size);
  });
}

absl::Status SplitV(Call& call) {
  return YieldParts(call, 0, 2, [&](int64_t count, int64_t extent) -> absl::StatusOr<Dims> {
    std::optional<Ints> sizes = call.ints(1);
    if (!sizes) return Dims(count, kUnknownDim);
    int64_t stated = 0;
    for (const int64_t size : *sizes) stated = size == -1 ? stated : Plus(stated, size);
    const auto open = std::count(sizes->begin(), sizes->end(), -1);
    REQUIRE(sizes->size() == count && stated >= 0 && open <= 1 &&
                (extent == kUnknownDim || (open == 1 ? stated <= extent : stated == extent)),
            "the sizes %s do not split %d into %d parts", ToString(*sizes), extent, count);
    if (extent != kUnknownDim) std::replace(sizes->begin(), sizes->end(), int64_t{-1}, extent - stated);
    return *sizes;
  });
}

}  // namespace

OpTable JoiningOps() {
  using enum QuantRole;
  return {
      {"ConcatV2", "T T... index:0", ConcatOp<false>, kConcat, kCopies},
      {"Concat", "index:0 T T...", ConcatOp<true>, kFloat, kCopies},
      {"QuantizedConcat", "index:0 code any... float:0 float:0", QuantizedConcat},
      {"Pack", "T T...", Pack, kFloat, kCopies},
      {"Unpack", "T", Unpack, kMovement},
      {"Split", "index:0 T", Split, kFloat, kCopies},
      {"SplitV", "T index:1 index:0", SplitV, kMovement},
  };
}

}  // namespace quantize::ops
