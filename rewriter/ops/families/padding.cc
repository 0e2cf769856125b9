#include "rewriter/ops/registry.h"
#include "rewriter/ops/shapes.h"
#include "rewriter/ops/strided.h"
#include "rewriter/ops/sweep.h"

namespace quantize::ops {
namespace {

// The amounts before and after each axis; kUnknownDim where inference does not know one.
struct Margins {
  // From an input of shape [count, 2], which covers the axes from `first` on of a tensor of rank `rank`.
  static absl::StatusOr<Margins> Read(const Call& call, int index, int rank, int first, int count) {
    RETURN_IF_ERROR(SameShape(call.shape(index), {count, 2}).status());
    const PartialInts amounts = call.partial_ints(index).value_or(PartialInts(size_t{2} * count));
    Margins margins{Ints(rank), Ints(rank)};
    for (size_t i = 0; i < amounts.size(); ++i) {
      REQUIRE(amounts[i].value_or(0) >= 0, "input %d holds the negative amount %d", index, *amounts[i]);
      (i % 2 == 0 ? margins.before : margins.after)[first + i / 2] = amounts[i].value_or(kUnknownDim);
    }
    return margins;
  }

  int64_t total(int axis) const { return Plus(before[axis], after[axis]); }
  Dims Around(const Shape& shape) const {
    Dims dims;
    for (int axis = 0; axis < std::ssize(before); ++axis) dims.push_back(Plus(shape.dim(axis), total(axis)));
    return dims;
  }

  Ints before;
  Ints after;
};

Tensor Padded(const Tensor& x, const Margins& margins, const Tensor& filler) {
  const Dims dims = margins.Around(x.dims());
  if (dims == x.dims()) return x;
  Tensor out = ReadBlock(filler, dims, {0, Ints(dims.size())});
  CopyBlock(x.dims(), x, View::Of(x.dims()), out, View::From(dims, margins.before));
  return out;
}

absl::Status YieldPadded(Call& call, absl::FunctionRef<Result(const Margins&)> compute) {
  const int64_t rank = call.shape(0).has_rank() ? call.shape(0).rank() : call.dim(1, 0);
  if (rank < 0 || (!call.shape(0).has_rank() && rank > kMaxTrackedElements)) return call.Declare({call.dtype(0)});
  ASSIGN_OR_RETURN(const Margins margins, Margins::Read(call, 1, rank, 0, rank));
  return call.Yield(call.dtype(0), margins.Around(call.shape(0)), [&] { return compute(margins); });
}

absl::Status Pad(Call& call) {
  return YieldPadded(call, [&](const Margins& margins) {
    return Padded(call.input(0), margins, call.num_inputs() > 2 ? call.input(2) : Tensor(call.dtype(0), {}));
  });
}

absl::Status MirrorPad(Call& call) {
  const auto mode = call.attr<std::string>("mode");
  REQUIRE(mode == "REFLECT" || mode == "SYMMETRIC", "mode is '%s', but must be REFLECT or SYMMETRIC", mode);
  const int skipped = mode == "REFLECT" ? 1 : 0;
  return YieldPadded(call, [&](const Margins& margins) -> Result {
    Tensor x = call.input(0);
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (margins.total(axis) == 0) continue;
      const int64_t size = x.dim(axis);
      REQUIRE(std::max(margins.before[axis], margins.after[axis]) <= size - skipped, "axis %d is too short to mirror",
              axis);
      Ints indices;
      for (int64_t i = -margins.before[axis]; i < size + margins.after[axis]; ++i) {
        indices.push_back(i < 0 ? skipped - 1 - i : (i < size ? i : 2 * size - 1 - skipped - i));
      }
      x = Take(x, axis, indices);
    }
    return x;
  });
}

// The ND ops take the block as input 1; the older ones have a square block in an attribute.
absl::StatusOr<std::optional<Ints>> BlockOf(const Call& call) {
  const std::optional<Ints> block = call.num_inputs() == 3 ? call.ints(1) : Ints(2, call.attr<int64_t>("block_size"));
  if (!block || !call.shape(0).has_rank()) return std::optional<Ints>();
  REQUIRE(NumElements(*block) > 0 && std::ssize(*block) < call.shape(0).rank(), "the block %s does not fit %s",
          ToString(*block), ToString(call.shape(0)));
  return block;
}

absl::Status SpaceToBatch(Call& call) {
  ASSIGN_OR_RETURN(const std::optional<Ints> block, BlockOf(call));
  if (!block) return call.Declare({call.dtype(0), RankOnly(call.shape(0))});
  const Shape& x = call.shape(0);
  const int count = static_cast<int>(block->size());
  ASSIGN_OR_RETURN(const Margins margins, Margins::Read(call, call.num_inputs() - 1, x.rank(), 1, count));
  Dims dims = margins.Around(x);
  dims[0] = Times(dims[0], NumElements(*block));
  for (int i = 0; i < count; ++i) {
    ASSIGN_OR_RETURN(dims[i + 1], DivideEvenly(dims[i + 1], (*block)[i]));
  }
  return call.Yield(call.dtype(0), dims, [&] {
    // [batch, size 0, block 0, size 1, block 1, ..., rest] becomes [blocks..., batch, sizes..., rest].
    Dims split = {x.dim(0)};
    Ints order(2 * count + 2, 0);
    for (int i = 0; i < count; ++i) {
      split.insert(split.end(), {dims[i + 1], (*block)[i]});
      order[i] = 2 * i + 2;
      order[count + 1 + i] = 2 * i + 1;
    }
    split.push_back(NumElements(AxesOf(dims, count + 1)));
    order.back() = 2 * count + 1;
    return Transpose(Padded(call.input(0), margins, Tensor(call.dtype(0), {})).Reshaped(split), order);
  });
}

absl::Status BatchToSpace(Call& call) {
  ASSIGN_OR_RETURN(const std::optional<Ints> block, BlockOf(call));
  if (!block) return call.Declare({call.dtype(0), RankOnly(call.shape(0))});
  const Shape& x = call.shape(0);
  const int count = static_cast<int>(block->size());
  ASSIGN_OR_RETURN(const Margins crops, Margins::Read(call, call.num_inputs() - 1, x.rank(), 1, count));
  Dims whole = x.dims();
  ASSIGN_OR_RETURN(whole[0], DivideEvenly(whole[0], NumElements(*block)));
  Dims dims = whole;
  for (int axis = 1; axis <= count; ++axis) {
    whole[axis] = Times(whole[axis], (*block)[axis - 1]);
    const bool known = whole[axis] != kUnknownDim && crops.total(axis) != kUnknownDim;
    REQUIRE(!known || crops.total(axis) <= whole[axis], "it crops more than axis %d has", axis);
    dims[axis] = known ? whole[axis] - crops.total(axis) : kUnknownDim;
  }
  return call.Yield(call.dtype(0), dims, [&] {
    // The reverse of SpaceToBatch.
    Dims split = *block;
    split.push_back(whole[0]);
    Ints order = {count};
    for (int i = 0; i < count; ++i) {
      split.push_back(x.dim(i + 1));
      order.insert(order.end(), {count + 1 + i, i});
    }
    split.push_back(NumElements(AxesOf(dims, count + 1)));
    order.push_back(2 * count + 1);
    return ReadBlock(Transpose(call.input(0).Reshaped(split), order), dims, View::From(whole, crops.before));
  });
}

template <bool kToSpace>
absl::Status MoveDepth(Call& call) {
  ASSIGN_OR_RETURN(const Layout layout, ParseLayout(call.node()));
  const auto block = call.attr<int64_t>("block_size");
  REQUIRE(block > 0, "block_size must be positive");
  const bool channels_first = layout == Layout::kNchw;
  const int depth = channels_first ? 1 : 3, height = channels_first ? 2 : 1;
  Dims dims = call.shape(0).dims();
  for (int axis = 1; axis < 4; ++axis) {
    const int64_t factor = axis == depth ? Times(block, block) : block;
    ASSIGN_OR_RETURN(dims[axis],
                     (axis == depth) == kToSpace ? DivideEvenly(dims[axis], factor) : Times(dims[axis], factor));
  }
  return call.Yield(call.dtype(0), dims, [&] {
    const Dims& deep = kToSpace ? call.input(0).dims() : dims;
    const int64_t rows = deep[height], columns = deep[height + 1], channels = deep[depth] / block / block;
    const Tensor x = channels_first ? Transpose(call.input(0), {0, 2, 3, 1}) : call.input(0);
    const Dims split = {dims[0], rows, kToSpace ? columns : block, kToSpace ? block : columns, block, channels};
    const Tensor moved = Transpose(x.Reshaped(split), {0, 1, 3, 2, 4, 5});
    return channels_first ? Transpose(moved.Reshaped({dims[0], dims[2], dims[3], dims[1]}), {0, 3, 1, 2}) : moved;
  });
}

absl::Status ExtractImagePatches(Call& call) {
  ASSIGN_OR_RETURN(const Sweep sweep, Sweep::Of(call.node(), call.shape(0)));
  const int64_t depth = Times(sweep.taps(), sweep.channels);
  return call.Yield(call.dtype(0), sweep.OutputDims(depth), [&] {
    Tensor out(call.dtype(0), sweep.OutputDims(depth));
    for (int64_t pixel = 0; pixel < sweep.output_pixels(); ++pixel) {
      sweep.ForEachTap(pixel, [&](int64_t tap, int64_t source) {
        CopyElements(call.input(0), source * sweep.channels, out, pixel * depth + tap * sweep.channels, sweep.channels);
      });
    }
    return out;
  });
}

}  // namespace

OpTable PaddingOps() {
  using enum QuantRole;
  return {
      {"Pad", "T index:2", Pad, kMovement},
      {"PadV2", "T index:2 T:0", Pad, kMovement},
      {"MirrorPad", "T index:2", MirrorPad, kMovement},
      {"SpaceToBatchND", "T index:1 index:2", SpaceToBatch, kMovement},
      {"SpaceToBatch", "T:4 index:2", SpaceToBatch, kMovement},
      {"BatchToSpaceND", "T index:1 index:2", BatchToSpace, kMovement},
      {"BatchToSpace", "T:4 index:2", BatchToSpace, kMovement},
      {"DepthToSpace", "T:4", MoveDepth<true>, kMovement},
      {"SpaceToDepth", "T:4", MoveDepth<false>, kMovement},
      {"ExtractImagePatches", "T:4", ExtractImagePatches, kMovement},
  };
}

}  // namespace quantize::ops
