#include <bit>

#include "rewriter/ops/registry.h"
#include "rewriter/ops/shapes.h"
#include "rewriter/ops/strided.h"

namespace quantize::ops {
namespace {

absl::Status Slice(Call& call) {
  const Shape& x = call.shape(0);
  const std::optional<PartialInts> begin = call.partial_ints(1), sizes = call.partial_ints(2);
  if (!begin || !sizes) return call.Declare({call.dtype(0), RankOnly(x)});
  REQUIRE(begin->size() == sizes->size() && Compatible(x.rank(), std::ssize(*begin)),
          "its corner and size must each list the axes of %s", ToString(x));
  Dims dims;
  for (int axis = 0; axis < std::ssize(*begin); ++axis) {
    const int64_t first = (*begin)[axis].value_or(0);
    const int64_t size = (*sizes)[axis].value_or(kUnknownDim);
    const int64_t extent = x.dim(axis);
    REQUIRE(first >= 0 && size >= -1 && (extent == kUnknownDim || std::max<int64_t>(size, 0) <= extent - first),
            "%d elements from %d lie outside axis %d of %s", size, first, axis, ToString(x));
    const bool takes_rest = (*sizes)[axis] == -1 && (*begin)[axis] && extent != kUnknownDim;
    dims.push_back(takes_rest ? extent - first : size);
  }
  return call.Yield(call.dtype(0), dims,
                    [&] { return ReadBlock(call.input(0), dims, View::From(x.dims(), *call.ints(1))); });
}

// What a strided slice takes from each axis of its input.
struct SlicePlan {
  void Add(int64_t first_index, int64_t count, int64_t step) {
    first.push_back(first_index);
    counts.push_back(count);
    steps.push_back(step);
  }
  View ViewIn(const Dims& dims) const {
    View view = View::From(dims, first);
    for (size_t axis = 0; axis < dims.size(); ++axis) view.strides[axis] *= steps[axis];
    return view;
  }

  Ints first;
  Dims counts;
  Ints steps;
  // With new axes added and shrunk ones dropped.
  Dims result;
};

// One entry of a slice, as in begin:end:step.
struct SliceEntry {
  std::optional<int64_t> begin, end, step;
  bool from_start, to_end, shrinks;
};

absl::Status AddIndex(const SliceEntry& entry, int64_t extent, SlicePlan& plan) {
  const int64_t index = entry.begin.value_or(0);
  REQUIRE(extent == kUnknownDim || !entry.begin || (index >= -extent && index < extent),
          "index %d lies outside an axis of size %d", index, extent);
  plan.Add(index < 0 ? index + extent : index, 1, 1);
  return absl::OkStatus();
}

void AddInterval(const SliceEntry& entry, int64_t extent, SlicePlan& plan) {
  if (extent == kUnknownDim || !entry.step || !(entry.from_start || entry.begin) || !(entry.to_end || entry.end)) {
    plan.Add(0, kUnknownDim, 1);
  } else {
    const int64_t step = std::clamp(*entry.step, -extent - 1, extent + 1);
    const int64_t low = step > 0 ? 0 : -1;
    const int64_t high = low + extent;
    const auto resolve = [&](int64_t index) { return std::clamp(index < 0 ? index + extent : index, low, high); };
    const int64_t first = entry.from_start ? (step > 0 ? low : high) : resolve(*entry.begin);
    const int64_t last = entry.to_end ? (step > 0 ? high : low) : resolve(*entry.end);
    plan.Add(first, std::max<int64_t>((last - first + step + (step > 0 ? -1 : 1)) / step, 0), step);
  }
  plan.result.push_back(plan.counts.back());
}

absl::StatusOr<SlicePlan> PlanSlice(const Call& call, const PartialInts& begin, const PartialInts& end,
                                    const PartialInts& steps) {
  const Shape& x = call.shape(0);
  const int entries = static_cast<int>(begin.size());
  REQUIRE(end.size() == entries && steps.size() == entries && entries < 32, "its bounds and strides differ in length");
  const auto mask = [&](const char* name) {
    return static_cast<uint32_t>(call.attr<int64_t>(name)) & ((1U << entries) - 1);
  };
  const uint32_t ellipsis = mask("ellipsis_mask"), new_axis = mask("new_axis_mask") & ~ellipsis;
  const uint32_t from_start = mask("begin_mask"), to_end = mask("end_mask"), shrinks = mask("shrink_axis_mask");
  const int unnamed_axes = x.rank() - (entries - std::popcount(ellipsis | new_axis));
  REQUIRE(std::popcount(ellipsis) <= 1 && unnamed_axes >= 0, "its slice does not fit %s", ToString(x));
  SlicePlan plan;
  const auto next_extent = [&] { return x.dim(static_cast<int>(plan.counts.size())); };
  const auto add_unnamed_axes = [&] {
    for (int i = 0; i < unnamed_axes; ++i) AddInterval({0, 0, 1, true, true, false}, next_extent(), plan);
  };
  for (int i = 0; i < entries; ++i) {
    const auto has = [&](uint32_t bits) { return (bits >> i & 1) != 0; };
    const SliceEntry entry{begin[i], end[i], steps[i], has(from_start), has(to_end), has(shrinks)};
    if (has(ellipsis)) {
      add_unnamed_axes();
    } else if (has(new_axis)) {
      plan.result.push_back(1);
    } else if (entry.shrinks) {
      RETURN_IF_ERROR(AddIndex(entry, next_extent(), plan));
    } else {
      REQUIRE(entry.step != 0, "its stride is zero");
      AddInterval(entry, next_extent(), plan);
    }
  }
  if (ellipsis == 0) add_unnamed_axes();
  return plan;
}

absl::Status StridedSlice(Call& call) {
  const std::optional<PartialInts> begin = call.partial_ints(1), end = call.partial_ints(2),
                                   steps = call.partial_ints(3);
  if (!call.shape(0).has_rank() || !begin || !end || !steps) return call.Declare({call.dtype(0)});
  ASSIGN_OR_RETURN(const SlicePlan plan, PlanSlice(call, *begin, *end, *steps));
  return call.Yield(call.dtype(0), plan.result,
                    [&] { return ReadBlock(call.input(0), plan.counts, plan.ViewIn(call.input(0).dims())); });
}

absl::Status StridedSliceUpdate(Call& call) {
  return call.Yield(call.dtype(0), call.shape(0), [&]() -> Result {
    ASSIGN_OR_RETURN(const SlicePlan plan,
                     PlanSlice(call, *call.partial_ints(1), *call.partial_ints(2), *call.partial_ints(3)));
    ASSIGN_OR_RETURN(const Shape both, Broadcast(call.shape(4), plan.result));
    RETURN_IF_ERROR(SameShape(both, plan.result).status());
    Tensor out = call.input(0).Clone();
    CopyBlock(plan.counts, BroadcastTo(call.input(4), plan.result), View::Of(plan.counts), out,
              plan.ViewIn(out.dims()));
    return out;
  });
}

absl::Status Reverse(Call& call) {
  return call.Yield(call.dtype(0), call.shape(0), [&]() -> Result {
    const Tensor& x = call.input(0);
    ASSIGN_OR_RETURN(const std::vector<bool> reversed, AxisMask(*call.ints(1), x.rank()));
    SlicePlan plan;
    for (int axis = 0; axis < x.rank(); ++axis) {
      plan.Add(reversed[axis] ? x.dim(axis) - 1 : 0, x.dim(axis), reversed[axis] ? -1 : 1);
    }
    return ReadBlock(x, x.dims(), plan.ViewIn(x.dims()));
  });
}

absl::Status ReverseSequence(Call& call) {
  return call.Yield(call.dtype(0), call.shape(0), [&]() -> Result {
    const Tensor& x = call.input(0);
    ASSIGN_OR_RETURN(const int time, ResolveAxis(call.attr<int64_t>("seq_dim"), x.rank()));
    ASSIGN_OR_RETURN(const int batch, ResolveAxis(call.attr<int64_t>("batch_dim"), x.rank()));
    const Ints lengths = *call.ints(1);
    REQUIRE(time != batch && lengths.size() == x.dim(batch), "it needs one length for each sequence");
    Tensor out = x.Clone();
    for (int64_t i = 0; i < std::ssize(lengths); ++i) {
      REQUIRE(lengths[i] >= 0 && lengths[i] <= x.dim(time), "the length %d is out of range", lengths[i]);
      Dims block = x.dims();
      block[batch] = 1;
      block[time] = lengths[i];
      View forward = View::Of(x.dims());
      forward.offset = i * forward.strides[batch];
      View backward = forward;
      backward.offset += (lengths[i] - 1) * forward.strides[time];
      backward.strides[time] *= -1;
      CopyBlock(block, x, backward, out, forward);
    }
    return out;
  });
}

absl::Status Roll(Call& call) {
  return call.Yield(call.dtype(0), call.shape(0), [&]() -> Result {
    const Ints shifts = *call.ints(1), axes = *call.ints(2);
    REQUIRE(shifts.size() == axes.size(), "it needs one shift for each axis");
    Tensor x = call.input(0);
    for (size_t i = 0; i < axes.size(); ++i) {
      ASSIGN_OR_RETURN(const int axis, ResolveAxis(axes[i], x.rank()));
      const int64_t size = x.dim(axis);
      const int64_t shift = (shifts[i] % size + size) % size;
      x = Concat(std::array{SliceAxis(x, axis, size - shift, shift), SliceAxis(x, axis, 0, size - shift)}, axis);
    }
    return x;
  });
}

absl::Status MatrixBandPart(Call& call) {
  REQUIRE(!call.shape(0).has_rank() || call.shape(0).rank() >= 2, "its input is not a matrix");
  return call.Yield(call.dtype(0), call.shape(0), [&] {
    const Tensor& x = call.input(0);
    const int64_t rows = x.dim(-2), columns = x.dim(-1), below = *call.integer(1), above = *call.integer(2);
    Tensor out(x.dtype(), x.dims());
    for (int64_t line = 0; line < x.size() / columns; ++line) {
      const int64_t row = line % rows;
      const int64_t first = below < 0 ? 0 : std::max<int64_t>(row - below, 0);
      const int64_t last = above < 0 ? columns : std::min(Plus(row + 1, above), columns);
      if (first < last) CopyElements(x, line * columns + first, out, line * columns + first, last - first);
    }
    return out;
  });
}

Tensor WithDiagonals(const Tensor& matrices, const Tensor& diagonals) {
  Tensor out = matrices.Clone();
  const Dims block = {diagonals.size() / diagonals.dim(-1), diagonals.dim(-1)};
  CopyBlock(block, diagonals, View::Of(block), out, {0, {out.dim(-2) * out.dim(-1), out.dim(-1) + 1}});
  return out;
}

absl::Status MatrixSetDiag(Call& call) {
  return call.Yield(call.dtype(0), call.shape(0), [&]() -> Result {
    if (call.num_inputs() > 2 && call.integer(2) != 0) return Unsupported("only the main diagonal can be evaluated");
    const Shape& x = call.shape(0);
    REQUIRE(x.rank() >= 2 && call.shape(1) == WithDim(WithoutAxis(x, -1), -1, std::min(x.dim(-2), x.dim(-1))),
            "its diagonal does not fit");
    return WithDiagonals(call.input(0), call.input(1));
  });
}

// Matrices with input 0 on the main diagonal. Later versions also take the
// diagonal's offset, the rows, the columns and the filler.
absl::Status MatrixDiag(Call& call) {
  const bool is_plain = call.num_inputs() == 1;
  if (!is_plain && (call.integer(1) != 0 || !call.integer(2) || !call.integer(3))) {
    return call.evaluating() ? Unsupported("only the main diagonal can be evaluated") : call.Declare({call.dtype(0)});
  }
  const int64_t length = call.dim(0, -1);
  const auto side = [&](int index) { return is_plain || *call.integer(index) == -1 ? length : *call.integer(index); };
  const int64_t rows = side(2), columns = side(3);
  REQUIRE(call.shape(0).rank() != 0 && Compatible(std::min(rows, columns), length), "its diagonal does not fit");
  const Shape shape = Concatenate(WithoutAxis(call.shape(0), -1), {rows, columns});
  return call.Yield(call.dtype(0), shape, [&] {
    const Tensor filler = is_plain ? Tensor(call.dtype(0), {}) : call.input(4).Reshaped({});
    return WithDiagonals(BroadcastTo(filler, shape.dims()), call.input(0));
  });
}

}  // namespace

OpTable SlicingOps() {
  using enum QuantRole;
  return {
      {"Slice", "T index:1 index:1", Slice, kMovement},
      {"StridedSlice", "T index:1 index:1 index:1", StridedSlice, kMovement},
      {"TensorStridedSliceUpdate", "T index:1 index:1 index:1 T", StridedSliceUpdate},
      {"ReverseV2", "T index", Reverse, kMovement},
      {"ReverseSequence", "T index:1", ReverseSequence, kMovement},
      {"Roll", "T index index", Roll, kMovement},
      {"MatrixDiag", "T", MatrixDiag},
      {"MatrixDiagV2 MatrixDiagV3", "T index index:0 index:0 T:0", MatrixDiag},
      {"MatrixSetDiag", "T T", MatrixSetDiag},
      {"MatrixSetDiagV2 MatrixSetDiagV3", "T T index", MatrixSetDiag},
      {"MatrixBandPart", "T index:0 index:0", MatrixBandPart},
  };
}

}  // namespace quantize::ops
