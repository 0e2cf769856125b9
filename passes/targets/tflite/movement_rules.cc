#include <algorithm>

#include "passes/quantize/tflite_forms.h"
#include "passes/targets/tflite/integer_steps.h"
#include "rewriter/ops/window.h"

namespace quantize::tflite {
namespace {

int IntAttr(const Node& node, absl::string_view name, int64_t fallback = 0) {
  return static_cast<int>(node.attr<int64_t>(name, fallback));
}

absl::Status Move(Translation& out, const Node& node, Op op) { return out.Emit(node, op, DataAndIndices(out, node)); }

absl::Status Forward(Translation& out, const Node& node, Op /*op*/) {
  for (int port = 0; port < std::ssize(node.output_types()); ++port) {
    RETURN_IF_ERROR(out.Set(node.output(port), out.Held(node.input(port))));
  }
  return absl::OkStatus();
}

// Delegates take a RESHAPE to constant sizes, and seldom anything else that changes a shape.
absl::Status ChangeShape(Translation& out, const Node& node, Op op) {
  const Shape& shape = node.output().shape();
  const auto count = [&](int64_t size) { return std::count(shape.dims().begin(), shape.dims().end(), size); };
  if (shape.has_rank() && count(kUnknownDim) <= 1 && count(0) == 0) {
    return out.Set(node.output(), out.Reshape(out.Held(node.input(0)), out.Like(node.output()).extent));
  }
  if (op != Op::SQUEEZE) return Move(out, node, op);
  const Ints axes = node.attr<Ints>("squeeze_dims");
  const std::vector<int32_t> narrow(axes.begin(), axes.end());
  return out.Emit(node, op, DataAndIndices(out, node), lite::CreateSqueezeOptionsDirect(out.file(), &narrow));
}

absl::Status Measure(Translation& out, const Node& node, Op op) {
  for (int port = 0; port < node.num_inputs(); ++port) {
    const Value result = node.output(port);
    const int rank = node.input(port).shape().rank();
    const Options options = lite::CreateShapeOptions(out.file(), *FileType(result.dtype()));
    TensorId sizes = out.Apply(Op::SHAPE, {out.Held(node.input(port))},
                               {result.dtype(), {Dims{rank}, {std::max(rank, 0)}}}, options);
    if (op != Op::SHAPE)
      sizes = out.Apply(op, {sizes, out.Indices({0})}, out.Like(result), lite::CreateReducerOptions(out.file()));
    RETURN_IF_ERROR(out.Set(result, sizes));
  }
  return absl::OkStatus();
}

absl::Status StridedSlice(Translation& out, const Node& node, Op op) {
  const int ellipsis = IntAttr(node, "ellipsis_mask"), new_axes = IntAttr(node, "new_axis_mask");
  const auto options =
      lite::CreateStridedSliceOptions(out.file(), IntAttr(node, "begin_mask"), IntAttr(node, "end_mask"), ellipsis,
                                      new_axes, IntAttr(node, "shrink_axis_mask"));
  return out.Emit(node, op, DataAndIndices(out, node), {options, ellipsis != 0 || new_axes != 0 ? 6 : 1});
}

absl::Status Join(Translation& out, const Node& node, Op op) {
  std::vector<Value> parts = node.inputs();
  int axis = IntAttr(node, "axis");
  if (op == Op::CONCATENATION) {
    const auto place = node.Is("Concat") ? parts.begin() : parts.end() - 1;
    ASSIGN_OR_RETURN(axis, ConstantAxis(*place));
    parts.erase(place);
  }
  TensorIds inputs;
  for (const Value part : parts) inputs.push_back(out.Real(part));
  if (op == Op::PACK) return out.Emit(node, op, inputs, lite::CreatePackOptions(out.file(), std::ssize(inputs), axis));
  return out.Emit(node, op, inputs, lite::CreateConcatenationOptions(out.file(), axis));
}

absl::Status Divide(Translation& out, const Node& node, Op op) {
  const auto count = static_cast<int>(node.output_types().size());
  if (op == Op::SPLIT) {
    return out.Emit(node, op, {out.Int32(node.input(0)), out.Held(node.input(1))},
                    lite::CreateSplitOptions(out.file(), count));
  }
  const TensorIds inputs = DataAndIndices(out, node);
  if (op == Op::SPLIT_V) return out.Emit(node, op, inputs, lite::CreateSplitVOptions(out.file(), count));
  return out.Emit(node, op, inputs, lite::CreateUnpackOptions(out.file(), count, IntAttr(node, "axis")));
}

absl::Status PadWithValue(Translation& out, const Node& node, Op op) {
  const TensorId x = TfliteMovesCodes(node) ? out.Held(node.input(0)) : out.Real(node.input(0));
  const std::optional<Grid> grid = out.spec(x).grid;
  const TensorId value =
      grid ? CodeConstant(out, node.input(2).constant()->ToFloats()[0], *grid) : out.Real(node.input(2));
  return out.Emit(node, op, {x, out.Int32(node.input(1)), value});
}

absl::Status MirrorPad(Translation& out, const Node& node, Op op) {
  const auto mode =
      node.attr<std::string>("mode") == "SYMMETRIC" ? lite::MirrorPadMode::SYMMETRIC : lite::MirrorPadMode::REFLECT;
  return out.Emit(node, op, DataAndIndices(out, node), lite::CreateMirrorPadOptions(out.file(), mode));
}

absl::Status MoveDepth(Translation& out, const Node& node, Op op) {
  if (node.attr<std::string>("data_format", "NHWC") != "NHWC") return Unsupported("its layout is not NHWC");
  const int block = IntAttr(node, "block_size");
  const Options options = op == Op::DEPTH_TO_SPACE ? Options(lite::CreateDepthToSpaceOptions(out.file(), block))
                                                   : Options(lite::CreateSpaceToDepthOptions(out.file(), block));
  return out.Emit(node, op, DataAndIndices(out, node), options);
}

// Square patches that tile the image, as a vision transformer cuts them.
absl::Status CutPatches(Translation& out, const Node& node, Op op) {
  ASSIGN_OR_RETURN(const Window window, Window::Parse(node));
  const Shape& shape = node.input(0).shape();
  const int64_t block = window.size[0];
  for (const int axis : {0, 1}) {
    const bool tiles = window.size[axis] == block && window.strides[axis] == block && window.dilations[axis] == 1;
    if (!tiles || shape.dim(axis + 1) <= 0 || shape.dim(axis + 1) % block != 0)
      return Unsupported("its patches are not squares that tile the image");
  }
  return out.Emit(node, op, DataAndIndices(out, node),
                  lite::CreateSpaceToDepthOptions(out.file(), static_cast<int>(block)));
}

absl::Status MoveBatch(Translation& out, const Node& node, Op op) {
  TensorIds inputs = DataAndIndices(out, node);
  const int64_t block = IntAttr(node, "block_size");
  if (inputs.size() == 2) inputs.insert(inputs.begin() + 1, out.Indices({block, block}));
  if (out.spec(inputs[1]).extent.shape.dim(0) != node.input(0).shape().rank() - 2) {
    return Unsupported("its blocks do not span the axes between the first and the last");
  }
  return out.Emit(node, op, inputs);
}

// The kernel reverses one axis at a time.
absl::Status Reverse(Translation& out, const Node& node, Op op) {
  const Tensor* axes = node.input(1).constant();
  if (axes == nullptr) return Unsupported("its axes are not constant");
  TensorId x = out.Held(node.input(0));
  for (const int64_t axis : axes->ToInts()) {
    x = out.Apply(op, {x, out.Indices({axis < 0 ? axis + node.input(0).shape().rank() : axis})}, out.Like(x));
  }
  return out.Set(node.output(), x);
}

absl::Status ReverseSequence(Translation& out, const Node& node, Op op) {
  return out.Emit(node, op, DataAndIndices(out, node),
                  lite::CreateReverseSequenceOptions(out.file(), IntAttr(node, "seq_dim"), IntAttr(node, "batch_dim")));
}

// A gather along each axis, in the rolled order.
absl::Status Roll(Translation& out, const Node& node, Op op) {
  const Tensor *shifts = node.input(1).constant(), *axes = node.input(2).constant();
  if (shifts == nullptr || axes == nullptr) return Unsupported("its shifts are not constant");
  TensorId x = out.Real(node.input(0));
  for (int64_t i = 0; i < axes->size(); ++i) {
    const auto axis = static_cast<int>(axes->ToInts()[i]);
    const int64_t size = node.input(0).shape().dim(axis), shift = shifts->ToInts()[i];
    if (size <= 0) return Unsupported("the size of its axis is not known");
    Ints order;
    for (int64_t to = 0; to < size; ++to) order.push_back((to - shift % size + size) % size);
    x = out.Apply(op, {x, out.Indices(order)}, out.Like(x), lite::CreateGatherOptions(out.file(), axis));
  }
  return out.Set(node.output(), x);
}

absl::Status Gather(Translation& out, const Node& node, Op op) {
  ASSIGN_OR_RETURN(const int axis, node.Is("GatherV2") ? ConstantAxis(node.input(2)) : 0);
  const int batch_dims = IntAttr(node, "batch_dims");
  return out.Emit(node, op, {out.Held(node.input(0)), out.Int32(node.input(1))},
                  {lite::CreateGatherOptions(out.file(), axis, batch_dims), batch_dims != 0 ? 5 : 1});
}

absl::Status ScatterNd(Translation& out, const Node& node, Op op) {
  return out.Emit(node, op, {out.Int32(node.input(0)), out.Real(node.input(1)), out.Int32(node.input(2))});
}

absl::Status OneHot(Translation& out, const Node& node, Op op) {
  return out.Emit(
      node, op, {out.Int32(node.input(0)), out.Int32(node.input(1)), out.Real(node.input(2)), out.Real(node.input(3))},
      lite::CreateOneHotOptions(out.file(), IntAttr(node, "axis", -1)));
}

absl::Status Resize(Translation& out, const Node& node, Op op) {
  const bool aligns = node.attr<bool>("align_corners"), centers = node.attr<bool>("half_pixel_centers");
  TensorIds inputs = DataAndIndices(out, node);
  if (op == Op::RESIZE_NEAREST_NEIGHBOR) {
    return out.Emit(node, op, inputs,
                    {lite::CreateResizeNearestNeighborOptions(out.file(), aligns, centers), aligns || centers ? 3 : 1});
  }
  inputs[0] = out.Cast(inputs[0], DType::kFloat);
  return out.Emit(node, op, inputs, {lite::CreateResizeBilinearOptions(out.file(), aligns, centers), centers ? 3 : 1});
}

}  // namespace

std::vector<OpRule> MovementRules() {
  using enum lite::BuiltinOperator;
  constexpr unsigned kPlain = kNumbers | kBytes;
  return {
      {"Identity IdentityN RefIdentity StopGradient PreventGradient Snapshot DebugGradientIdentity EnsureShape "
       "CheckNumerics CheckNumericsV2 PlaceholderWithDefault",
       Forward, RESHAPE, kAny},
      {"Shape ShapeN", Measure, SHAPE, kAny},
      {"Size", Measure, REDUCE_PROD, kAny},
      {"Rank", Direct, RANK, kAny},
      {"Reshape", ChangeShape, RESHAPE, kAny},
      {"Squeeze", ChangeShape, SQUEEZE, kAny},
      {"ExpandDims", ChangeShape, EXPAND_DIMS, kAny},
      {"Transpose", Move, TRANSPOSE, kPlain | kBool, 6},
      {"BroadcastTo", Move, BROADCAST_TO, kAny, 8},
      {"Tile", Move, TILE, kPlain | kBool},
      {"Slice", Move, SLICE, kPlain | kBool, 5},
      {"StridedSlice", StridedSlice, STRIDED_SLICE, kPlain | kBool, 5},
      {"ReverseV2", Reverse, REVERSE_V2, kPlain | kBool},
      {"ReverseSequence", ReverseSequence, REVERSE_SEQUENCE, kNumbers},
      {"Roll", Roll, GATHER, kPlain | kBool},
      {"Concat ConcatV2", Join, CONCATENATION, kPlain | kBool},
      {"Pack", Join, PACK, kPlain},
      {"Unpack", Divide, UNPACK, kFloat | kInt32 | kBytes | kBool},
      {"Split", Divide, SPLIT, kFloat | kInt32 | kBytes},
      {"SplitV", Divide, SPLIT_V, kPlain},
      {"Pad", Move, PAD, kPlain, 5},
      {"PadV2", PadWithValue, PADV2, kPlain, 5},
      {"MirrorPad", MirrorPad, MIRROR_PAD, kPlain},
      {"DepthToSpace", MoveDepth, DEPTH_TO_SPACE, kPlain},
      {"SpaceToDepth", MoveDepth, SPACE_TO_DEPTH, kPlain},
      {"ExtractImagePatches", CutPatches, SPACE_TO_DEPTH, kPlain},
      {"SpaceToBatch SpaceToBatchND", MoveBatch, SPACE_TO_BATCH_ND, kPlain, 4},
      {"BatchToSpace BatchToSpaceND", MoveBatch, BATCH_TO_SPACE_ND, kPlain, 4},
      {"Gather GatherV2", Gather, GATHER, kPlain | kBool},
      {"GatherNd", Move, GATHER_ND, kPlain | kBool},
      {"ScatterNd", ScatterNd, SCATTER_ND, kPlain},
      {"OneHot", OneHot, ONE_HOT, kPlain | kBool},
      {"Where", Direct, WHERE, kNumbers | kBool},
      {"Fill", Direct, FILL, kNumbers | kBool},
      {"Range", Direct, RANGE, kNumbers},
      {"ResizeNearestNeighbor", Resize, RESIZE_NEAREST_NEIGHBOR, kFloat | kBytes},
      {"ResizeBilinear", Resize, RESIZE_BILINEAR, kPlain},
  };
}

}  // namespace quantize::tflite
