// Operators that measure, reshape, slice and join tensors.

#include <algorithm>

#include "rewriter/formats/onnx/importer.h"

namespace quantize::onnx {
namespace {

// StridedSlice has one bit of a mask for each axis.
constexpr int64_t kMostSlicedAxes = 30;

Value TakeFrom(Importer& in, DType dtype, Value list, Value indices, int64_t axis = 0, int64_t batch_dims = 0) {
  return in.Add("GatherV2", {list, indices, in.Axis(axis)}, {{"Tparams", dtype}, {"batch_dims", batch_dims}});
}

Value ShapeInInt64(Importer& in, Value x) { return in.Apply("Shape", {x}, {{"out_type", DType::kInt64}}); }

absl::Status ReadShape(Importer& in) {
  if (!in.operation().attrs.empty()) return Unsupported("it takes a part of the shape");
  const Value shape = ShapeInInt64(in, in.AsHeld(0));
  return in.Yield(
      {in.input(0).is_nhwc ? TakeFrom(in, DType::kInt64, shape, in.Indices({0, 3, 1, 2})) : shape, DType::kInt64});
}

absl::Status ReadSize(Importer& in) {
  return in.Yield({in.Apply("Size", {in.AsHeld(0)}, {{"out_type", DType::kInt64}}), DType::kInt64});
}

absl::Status ReadReshape(Importer& in) {
  if (in.operation().attr<int64_t>("allowzero") == 0) {
    ASSIGN_OR_RETURN(const Ints dims, in.ConstantInts(1));
    if (std::count(dims.begin(), dims.end(), 0) > 0) return Unsupported("it copies sizes of its input");
  }
  return in.Yield(in.Apply("Reshape", {in.Plain(0), in.Int32(in.Plain(1), in.input(1).dtype)}));
}

absl::Status ReadTranspose(Importer& in) {
  const Ints permutation = in.operation().attr<Ints>("perm");
  if (permutation == Ints{0, 3, 1, 2}) return in.Yield(in.Plain(0), true);
  if (permutation == Ints{0, 2, 3, 1}) return in.Yield(in.Nhwc(0));
  return in.Yield(in.Transposed(in.Plain(0), in.input(0).dtype, permutation));
}

absl::Status ReadSqueeze(Importer& in) {
  ASSIGN_OR_RETURN(const Ints axes, in.ConstantInts(1));
  if (in.input(0).is_nhwc && axes == Ints{2, 3})
    return in.Yield(in.Apply("Squeeze", {in.Nhwc(0)}, {{"squeeze_dims", Ints{1, 2}}}));
  return in.Yield(in.Apply("Squeeze", {in.Plain(0)}, {{"squeeze_dims", axes}}));
}

absl::Status ReadUnsqueeze(Importer& in) {
  ASSIGN_OR_RETURN(Ints axes, in.ConstantInts(1));
  std::sort(axes.begin(), axes.end());
  if (axes.size() > 1 && axes[0] < 0) return Unsupported("it counts several axes from the end");
  Value x = in.Plain(0);
  for (const int64_t axis : axes) x = in.Apply("ExpandDims", {x, in.Axis(axis)});
  return in.Yield(x);
}

absl::Status ReadExpand(Importer& in) {
  const Value x = in.Plain(0);
  const Value shape = in.Typed(DType::kInt64, "BroadcastArgs", {ShapeInInt64(in, x), in.Plain(1)});
  return in.Yield(in.Apply("BroadcastTo", {x, shape}));
}

absl::Status ReadTile(Importer& in) { return in.Yield(in.Apply("Tile", {in.Plain(0), in.Plain(1)})); }

absl::Status ReadRange(Importer& in) {
  return in.Yield(in.Add("Range", {in.Plain(0), in.Plain(1), in.Plain(2)}, {{"Tidx", in.input(0).dtype}}));
}

absl::Status ReadConcat(Importer& in) {
  bool is_nhwc = true;
  for (int i = 0; i < in.num_inputs(); ++i) {
    if (!in.Has(i)) return InvalidArgument("it lacks input %d", i);
    is_nhwc &= in.input(i).is_nhwc;
  }
  std::vector<Value> inputs;
  for (int i = 0; i < in.num_inputs(); ++i) inputs.push_back(is_nhwc ? in.Nhwc(i) : in.Plain(i));
  if (inputs.size() == 1) return in.Yield(inputs[0], is_nhwc);
  const auto axis = in.operation().attr<int64_t>("axis");
  inputs.push_back(in.Axis(is_nhwc ? in.HeldAxis(0, axis) : axis));
  return in.Yield(in.Apply("ConcatV2", inputs, {{"N", int64_t{in.num_inputs()}}}), is_nhwc);
}

absl::Status ReadSplit(Importer& in) {
  const Names& outputs = in.operation().outputs;
  const Value axis = in.Axis(in.HeldAxis(0, in.operation().attr<int64_t>("axis")));
  const Attrs attrs = {{"num_split", int64_t{std::ssize(outputs)}}};
  const Value parts = in.Has(1) ? in.Apply("SplitV", {in.AsHeld(0), in.Plain(1), axis}, attrs)
                                : in.Apply("Split", {axis, in.AsHeld(0)}, attrs);
  const Imported whole = in.input(0);
  for (int port = 0; port < std::ssize(outputs); ++port) {
    in.Define(outputs[port], {parts.node->output(port), whole.dtype, whole.is_nhwc});
  }
  return absl::OkStatus();
}

// The elements of an input at these positions; a constant for a constant.
absl::StatusOr<Value> PickEntries(Importer& in, int index, const Ints& positions) {
  if (in.constant(index) == nullptr) return TakeFrom(in, in.input(index).dtype, in.Plain(index), in.Indices(positions));
  const Ints all = in.constant(index)->ToInts();
  Ints picked;
  for (const int64_t position : positions) {
    if (position >= std::ssize(all)) return InvalidArgument("its input %d is too short", index);
    picked.push_back(std::clamp<int64_t>(all[position], -INT32_MAX, INT32_MAX));
  }
  return in.Const(Tensor::Vector(picked));
}

absl::Status ReadSlice(Importer& in) {
  ASSIGN_OR_RETURN(const Ints axes, in.ConstantInts(3));
  ASSIGN_OR_RETURN(const Ints given_steps, in.Has(4) ? in.ConstantInts(4) : Ints(axes.size(), 1));
  if (axes.empty() || given_steps.size() != axes.size()) return InvalidArgument("it needs a step for each axis");
  // The axes that it does not name take the bounds of the first, which the masks then hide.
  Ints entries, steps;
  int64_t named = 0;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t axis = in.HeldAxis(0, axes[i]);
    if (axis < 0 || axis >= kMostSlicedAxes) return Unsupported("it slices axis %d", axis);
    entries.resize(std::max<size_t>(entries.size(), axis + 1), 0);
    steps.resize(entries.size(), 1);
    entries[axis] = static_cast<int64_t>(i);
    steps[axis] = given_steps[i];
    named |= int64_t{1} << axis;
  }
  ASSIGN_OR_RETURN(const Value begin, PickEntries(in, 1, entries));
  ASSIGN_OR_RETURN(const Value end, PickEntries(in, 2, entries));
  const int64_t open = ((int64_t{1} << entries.size()) - 1) & ~named;
  const Attrs attrs = {{"Index", DType::kInt64}, {"begin_mask", open}, {"end_mask", open}};
  return in.Yield(in.Apply("StridedSlice", {in.AsHeld(0), begin, end, in.Const(Tensor::Vector(steps))}, attrs),
                  in.input(0).is_nhwc);
}

absl::Status ReadPad(Importer& in) {
  const auto mode = in.operation().attr<std::string>("mode", "constant");
  if (mode != "constant" && mode != "reflect") return Unsupported("its mode is %s", mode);
  // ONNX lists all that goes before the axes, and then all that goes after them.
  const Value sides =
      in.Typed(DType::kInt32, "Reshape", {in.Int32(in.Plain(1), in.input(1).dtype), in.Indices({2, -1})});
  Value paddings = in.Transposed(sides, DType::kInt32, {1, 0});
  if (in.input(0).is_nhwc) paddings = TakeFrom(in, DType::kInt32, paddings, in.Indices({0, 2, 3, 1}));
  const Value x = in.AsHeld(0);
  return in.Yield(mode == "reflect" ? in.Apply("MirrorPad", {x, paddings}, {{"mode", std::string("REFLECT")}})
                  : in.Has(2)       ? in.Apply("PadV2", {x, paddings, in.Plain(2)})
                                    : in.Apply("Pad", {x, paddings}),
                  in.input(0).is_nhwc);
}

// ONNX counts a negative index from the end, and TensorFlow does not.
absl::Status ReadGather(Importer& in) {
  const auto axis = in.operation().attr<int64_t>("axis");
  const Value x = in.Plain(0);
  Value indices = in.Plain(1);
  const Ints known = in.ConstantInts(1).value_or(Ints{-1});
  if (std::any_of(known.begin(), known.end(), [](int64_t index) { return index < 0; })) {
    if (axis < 0) return Unsupported("it counts its axis from the end");
    const DType dtype = in.input(1).dtype;
    const Value size = TakeFrom(in, dtype, in.Apply("Shape", {x}, {{"out_type", dtype}}), in.Axis(axis));
    const Value is_negative = in.Typed(dtype, "Less", {indices, in.Const(Tensor(dtype, {}))});
    indices = in.Typed(dtype, "SelectV2", {is_negative, in.Typed(dtype, "AddV2", {indices, size}), indices});
  }
  return in.Yield(TakeFrom(in, in.input(0).dtype, x, indices, axis));
}

absl::Status ReadGatherNd(Importer& in) {
  const auto batch = in.operation().attr<int64_t>("batch_dims");
  if (batch == 0) return in.Yield(in.Add("GatherNd", {in.Plain(0), in.Plain(1)}, {{"Tparams", in.input(0).dtype}}));
  const Value indices = in.Typed(in.input(1).dtype, "Squeeze", {in.Plain(1)}, {{"squeeze_dims", Ints{-1}}});
  return in.Yield(TakeFrom(in, in.input(0).dtype, in.Plain(0), indices, batch, batch));
}

absl::Status ReadScatterNd(Importer& in) {
  const auto reduction = in.operation().attr<std::string>("reduction", "none");
  if (reduction != "none" && reduction != "add") return Unsupported("its reduction is %s", reduction);
  return in.Yield(in.Apply(reduction == "add" ? "TensorScatterAdd" : "TensorScatterUpdate",
                           {in.Plain(0), in.Plain(1), in.Plain(2)}));
}

absl::Status ReadNonZero(Importer& in) {
  return in.Yield({in.Transposed(in.Apply("Where", {in.Plain(0)}), DType::kInt64, {1, 0}), DType::kInt64});
}

absl::Status ReadReverseSequence(Importer& in) {
  const Attrs attrs = {{"batch_dim", in.operation().attr<int64_t>("batch_axis", 1)},
                       {"seq_dim", in.operation().attr<int64_t>("time_axis")}};
  return in.Yield(in.Apply("ReverseSequence", {in.Plain(0), in.Plain(1)}, attrs));
}

}  // namespace

std::vector<OpReading> ArrayReadings() {
  return {
      {"Shape", 1, ReadShape},       {"Size", 1, ReadSize},
      {"Reshape", 2, ReadReshape},   {"Transpose", 1, ReadTranspose},
      {"Squeeze", 2, ReadSqueeze},   {"Unsqueeze", 2, ReadUnsqueeze},
      {"Expand", 2, ReadExpand},     {"Tile", 2, ReadTile},
      {"Range", 3, ReadRange},       {"Concat", 1, ReadConcat},
      {"Split", 1, ReadSplit},       {"Slice", 4, ReadSlice},
      {"Pad", 2, ReadPad},           {"Gather", 2, ReadGather},
      {"GatherND", 2, ReadGatherNd}, {"ScatterND", 3, ReadScatterNd},
      {"NonZero", 1, ReadNonZero},   {"ReverseSequence", 2, ReadReverseSequence},
  };
}

}  // namespace quantize::onnx
