#include "tests/property/builder.h"

namespace quantize::property {
namespace {

// Seldom the batch, and at times counted from the end.
int SomeAxis(Builder& b, Value x) {
  const int rank = x.shape().rank();
  return static_cast<int>(b.Int(rank == 1 || b.OneIn(12) ? 0 : 1, rank - 1)) - (b.OneIn(3) ? rank : 0);
}

Value ChangeLayout(Builder& b, Value x) {
  if (x.shape().rank() != 4) return {};
  b.channels_first = !b.channels_first;
  return b.Op("Transpose", {x, b.Indices(b.channels_first ? Ints{0, 3, 1, 2} : Ints{0, 2, 3, 1})});
}

Value Transpose(Builder& b, Value x) {
  Ints order = b.Permutation(x.shape().rank());
  if (!b.OneIn(6)) std::iter_swap(order.begin(), std::find(order.begin(), order.end(), 0));
  return b.Op("Transpose", {x, b.Indices(order)});
}

Value Reshape(Builder& b, Value x) {
  Dims dims = x.shape().dims();
  const int64_t axis = b.Int(0, std::ssize(dims) - 1);
  if (axis > 0 && dims[axis] % 2 == 0 && dims.size() < 5) {
    dims[axis] /= 2;
    dims.insert(dims.begin() + axis + b.Int(0, 1), 2);
  } else if (axis > 1 && b.OneIn(3)) {
    std::swap(dims[axis], dims[axis - 1]);
  } else if (axis > 0) {
    dims[axis - 1] = NumElements({dims[axis - 1], dims[axis]});
    dims.erase(dims.begin() + axis);
  }
  if (!b.OneIn(3)) return b.Op("Reshape", {x, b.Indices(dims)});
  const Value batch = b.Op("StridedSlice", {b.Op("Shape", {x}), b.Indices({0}), b.Indices({1}), b.Indices({1})},
                           {{"shrink_axis_mask", int64_t{1}}});
  return b.Op("Reshape", {x, b.Op("Pack", {batch, b.Index(-1)})});
}

Value UnitAxis(Builder& b, Value x) {
  const int axis = SomeAxis(b, x);
  if (x.shape().dim(axis) == 1) return b.Op("Squeeze", {x}, {{"squeeze_dims", Ints{axis}}});
  return x.shape().rank() < 4 ? b.Op("ExpandDims", {x, b.Index(axis)}) : Value{};
}

Value Pad(Builder& b, Value x) {
  Ints amounts(x.shape().dims().size() * 2);
  const bool spares_channels = !b.OneIn(4);
  for (int i = 2; i < std::ssize(amounts); ++i) {
    if (i / 2 != b.ChannelAxis(x) || !spares_channels) amounts[i] = b.Pick({0, 1, 1, 2});
  }
  if (b.OneIn(5)) return b.Op("PadV2", {x, b.Pairs(amounts), b.Scalar(b.Pick({0.0F, -1.5F}))});
  if (b.OneIn(5))
    return b.Op("MirrorPad", {x, b.Pairs(amounts)}, {{"mode", b.Pick<std::string>({"REFLECT", "SYMMETRIC"})}});
  return b.Op("Pad", {x, b.Pairs(amounts)});
}

Value Slice(Builder& b, Value x) {
  const int rank = x.shape().rank();
  const int axis = (SomeAxis(b, x) + rank) % rank;
  Ints begin(rank), size(rank, -1), strides(rank, 1);
  begin[axis] = b.Int(0, 1);
  if (b.OneIn(2)) {
    size[axis] = b.Pick({-1, 1, 2});
    return b.Op("Slice", {x, b.Indices(begin), b.Indices(size)});
  }
  const bool shrinks = rank > 2 && b.OneIn(4);
  strides[axis] = shrinks ? 1 : b.Pick({1, 2, -1});
  return b.Op("StridedSlice", {x, b.Indices(begin), b.Indices(size), b.Indices(strides)},
              {{"begin_mask", b.Int(0, 1) * (shrinks ? 0 : 1 << axis)},
               {"end_mask", (int64_t{1} << rank) - 1},
               {"shrink_axis_mask", shrinks ? int64_t{1} << axis : 0}});
}

Value Rearrange(Builder& b, Value x) {
  const int axis = SomeAxis(b, x);
  if (b.OneIn(3)) return b.Op("ReverseV2", {x, b.Indices({axis})});
  if (b.OneIn(2)) return b.Op("GatherV2", {x, b.Indices({b.Int(0, 2), 0, b.Int(0, 1)}), b.Index(axis)});
  Ints multiples(x.shape().rank(), 1);
  multiples[(axis + x.shape().rank()) % x.shape().rank()] = 2;
  return b.Op("Tile", {x, b.Indices(multiples)});
}

Value MoveDepth(Builder& b, Value x) {
  return b.Op(b.Channels(x) % 4 == 0 ? "DepthToSpace" : "SpaceToDepth", {x},
              {{"block_size", int64_t{2}}, {"data_format", b.Format(x)}});
}

Value Resize(Builder& b, Value x) {
  const Value size = b.Indices({b.Int(1, 8), b.Int(1, 8)});
  const Attrs attrs = {{b.Pick({"align_corners", "half_pixel_centers"}), b.OneIn(2)}};
  return b.Op(b.Pick({"ResizeBilinear", "ResizeNearestNeighbor"}), {x, size}, attrs);
}

Value Reduce(Builder& b, Value x) {
  const bool is_global_pool = x.shape().rank() == 4 && b.OneIn(2);
  const Value axes = b.Indices(!is_global_pool ? Ints{SomeAxis(b, x)} : b.channels_first ? Ints{2, 3} : Ints{1, 2});
  const Attrs attrs = {{"keep_dims", b.OneIn(2)}};
  return b.Op(b.Pick({"Mean", "Mean", "Sum", "Max"}), {x, axes}, attrs);
}

Value SplitAndJoin(Builder& b, Value x) {
  const int axis = SomeAxis(b, x);
  const Value first = b.Op("Split", {b.Index(axis), x}, {{"T", DType::kFloat}, {"num_split", int64_t{2}}});
  if (!first) return {};
  const Value second = AnyOf(PointwiseBlocks(), b, first.node->output(1));
  if (b.OneIn(3)) return b.OneIn(2) ? second : b.Op("Mul", {first, second});
  return b.Op("ConcatV2", {second, first, b.Index(SomeAxis(b, x))});
}

}  // namespace

std::span<const Block> MovementBlocks() {
  static constexpr Block kBlocks[] = {ChangeLayout, ChangeLayout, Transpose, Reshape, Reshape, UnitAxis,    Pad, Pad,
                                      Slice,        Rearrange,    MoveDepth, Resize,  Reduce,  SplitAndJoin};
  return kBlocks;
}

}  // namespace quantize::property
