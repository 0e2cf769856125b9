// Ops that measure, make, reshape, join and split tensors.

#include <algorithm>

#include "passes/targets/onnx/translation.h"

namespace quantize::onnx {
namespace {

absl::Status SetIndices(Translation& out, Value value, const Name& int64) {
  return out.Set(value, value.dtype() == DType::kInt64 ? int64 : out.Cast(int64, value.dtype()));
}

absl::Status TranslateIdentity(Translation& out, const Node& node) {
  for (int i = 0; i < (node.Is("IdentityN") ? node.num_inputs() : 1); ++i) {
    RETURN_IF_ERROR(out.Set(node.output(i), out.Get(node.input(i))));
  }
  return absl::OkStatus();
}

absl::Status TranslateShape(Translation& out, const Node& node) {
  for (int i = 0; i < node.num_inputs(); ++i)
    RETURN_IF_ERROR(SetIndices(out, node.output(i), out.ShapeOf(node.input(i))));
  return absl::OkStatus();
}

absl::Status TranslateSize(Translation& out, const Node& node) {
  const Held x = out.Get(node.input(0));
  return SetIndices(out, node.output(),
                    node.Is("Size") ? out.Add("Size", {x.name}) : out.Scalar(x.rank(), DType::kInt64));
}

absl::Status TranslateReshape(Translation& out, const Node& node) {
  const Dims& dims = node.output().shape().dims();
  const Name x = out.Plain(node.input(0));
  const bool is_known = std::count_if(dims.begin(), dims.end(), [](int64_t dim) { return dim <= 0; }) <= 1;
  return out.Set(node.output(),
                 is_known ? out.Reshape(x, dims)
                          : out.Add("Reshape", {x, out.FlatInt64(node.input(1))}, {{"allowzero", int64_t{1}}}));
}

absl::Status TranslateExpandDims(Translation& out, const Node& node) {
  ASSIGN_OR_RETURN(const int64_t axis, ConstantAxis(node, 1, node.output().shape().rank()));
  return out.Set(node.output(), out.Expanded(out.Get(node.input(0)), {axis}));
}

absl::Status TranslateSqueeze(Translation& out, const Node& node) {
  const Held x = out.Get(node.input(0));
  const Ints named = node.attr<Ints>("squeeze_dims");
  Ints axes = PlainOrder(x.rank());
  std::erase_if(axes, [&](int64_t axis) {
    if (named.empty()) return node.input(0).shape().dims()[axis] != 1;
    return std::none_of(named.begin(), named.end(),
                        [&](int64_t name) { return name == axis || name == axis - x.rank(); });
  });
  return out.Set(node.output(), out.Squeezed(x, axes));
}

// Nothing moves until a reader needs it to.
absl::Status TranslateTranspose(Translation& out, const Node& node) {
  ASSIGN_OR_RETURN(Ints permutation, ConstantInput(node, 1));
  Held x = out.Get(node.input(0));
  for (int64_t& axis : permutation) axis += axis < 0 ? x.rank() : 0;
  x.order = Held{.order = permutation}.Positions(x.order);
  return out.Set(node.output(), x);
}

absl::Status TranslateBroadcast(Translation& out, const Node& node) {
  const int source = node.Is("Fill") ? 1 : 0;
  return out.Set(node.output(),
                 out.Add("Expand", {out.Plain(node.input(source)), out.FlatInt64(node.input(1 - source))}));
}

absl::Status TranslateFilledLike(Translation& out, const Node& node) {
  const Name filler = out.Scalar(node.Is("OnesLike") ? 1 : 0, node.output().dtype());
  return out.Set(node.output(), out.Add("Expand", {filler, out.ShapeOf(node.input(0))}));
}

absl::Status TranslateRange(Translation& out, const Node& node) {
  return out.Set(node.output(),
                 out.Add("Range", {out.Plain(node.input(0)), out.Plain(node.input(1)), out.Plain(node.input(2))}));
}

absl::Status TranslateTile(Translation& out, const Node& node) {
  const Held x = out.Get(node.input(0));
  if (x.rank() == 0) return out.Set(node.output(), x);
  return out.Set(node.output(), {out.Add("Tile", {x.name, out.Pick(out.Int64(node.input(1)), x.order)}), x.order});
}

absl::Status TranslateConcat(Translation& out, const Node& node) {
  const int rank = node.output().shape().rank(), axis_input = node.Is("Concat") ? 0 : node.num_inputs() - 1;
  ASSIGN_OR_RETURN(const int64_t axis, ConstantAxis(node, axis_input, rank));
  std::vector<Value> operands = node.inputs();
  operands.erase(operands.begin() + axis_input);
  Held result{.order = out.CommonOrder(operands, rank)};
  Names parts;
  for (const Value operand : operands) parts.push_back(out.Get(operand, result.order).name);
  result.name = out.Concat(std::move(parts), result.Position(axis));
  return out.Set(node.output(), result);
}

absl::Status TranslatePack(Translation& out, const Node& node) {
  const int rank = node.output().shape().rank();
  const int64_t axis = (node.attr<int64_t>("axis") + rank) % rank;
  const Ints order = out.CommonOrder(node.inputs(), rank - 1);
  Held part;
  Names parts;
  for (const Value operand : node.inputs()) {
    part = out.Expanded(out.Get(operand, order), {axis});
    parts.push_back(part.name);
  }
  return out.Set(node.output(), {out.Concat(std::move(parts), part.Position(axis)), part.order});
}

absl::Status TranslateUnpack(Translation& out, const Node& node) {
  const Held x = out.Get(node.input(0));
  const int64_t axis = (node.attr<int64_t>("axis") + x.rank()) % x.rank();
  for (int port = 0; port < std::ssize(node.output_types()); ++port) {
    const Name part = out.At(x.name, x.Position(axis), out.Scalar(port, DType::kInt64));
    RETURN_IF_ERROR(out.Set(node.output(port), {part, x.OrderWithout({axis})}));
  }
  return absl::OkStatus();
}

// ONNX has no size that stands for the rest.
Name SplitSizes(Translation& out, const Node& split, int axis) {
  Ints known;
  for (const TensorType& type : split.output_types()) known.push_back(type.shape.dim(axis));
  if (std::count(known.begin(), known.end(), kUnknownDim) == 0) return out.Indices(known);
  const Name sizes = out.Int64(split.input(1)), zero = out.Scalar(0, DType::kInt64);
  const Name given = out.Add("ReduceSum", {out.Add("Max", {sizes, zero}), out.Indices({0})});
  return out.Add("Where",
                 {out.Add("Less", {sizes, zero}), out.Add("Sub", {out.SizeOf(split.input(0), axis), given}), sizes});
}

absl::Status TranslateSplit(Translation& out, const Node& node) {
  const bool is_even = node.Is("Split");
  const Held x = out.Get(node.input(is_even ? 1 : 0));
  ASSIGN_OR_RETURN(const int64_t axis, ConstantAxis(node, is_even ? 0 : 2, x.rank()));
  Names inputs = {x.name};
  if (!is_even) inputs.push_back(SplitSizes(out, node, static_cast<int>(axis)));
  int port = 0;
  for (const Name& part :
       out.AddWithOutputs(node.output_types().size(), "Split", inputs, {{"axis", x.Position(axis)}})) {
    RETURN_IF_ERROR(out.Set(node.output(port++), {part, x.order}));
  }
  return absl::OkStatus();
}

// Reflection that repeats the edge is no mode of ONNX's Pad.
absl::Status PadSymmetrically(Translation& out, const Node& node) {
  ASSIGN_OR_RETURN(const Ints amounts, ConstantInput(node, 1));
  Held x = out.Get(node.input(0));
  for (int64_t position = 0; position < x.rank(); ++position) {
    const int64_t before = amounts[2 * x.order[position]], after = amounts[2 * x.order[position] + 1];
    Names parts = {x.name};
    if (before > 0) parts.insert(parts.begin(), out.Slice(x.name, position, before - 1, kBeforeFirstIndex, -1));
    if (after > 0) parts.push_back(out.Slice(x.name, position, -1, -after - 1, -1));
    if (parts.size() > 1) x = {out.Concat(std::move(parts), position), x.order};
  }
  return out.Set(node.output(), x);
}

absl::Status TranslatePad(Translation& out, const Node& node) {
  if (node.attr<std::string>("mode") == "SYMMETRIC") return PadSymmetrically(out, node);
  const Held x = out.Get(node.input(0));
  if (x.rank() == 0) return out.Set(node.output(), x);
  Ints entries;
  for (const int side : {0, 1}) {
    for (const int64_t axis : x.order) entries.push_back(2 * axis + side);
  }
  Names inputs = {x.name, out.Pick(out.Reshape(out.Int64(node.input(1)), {std::ssize(entries)}), entries)};
  if (node.Is("PadV2")) inputs.push_back(out.Plain(node.input(2)));
  const std::string mode = node.Is("MirrorPad") ? "reflect" : "constant";
  return out.Set(node.output(), {out.Add("Pad", inputs, {{"mode", mode}}), x.order});
}

absl::Status TranslateWhere(Translation& out, const Node& node) {
  const Name is_set = out.Cast(out.Plain(node.input(0)), DType::kBool);
  return out.Set(node.output(), {out.Add("NonZero", {is_set}), {1, 0}});
}

}  // namespace

std::vector<OpRule> ShapeRules() {
  using enum Takes;
  return {
      {"Identity IdentityN StopGradient PreventGradient Snapshot EnsureShape CheckNumerics CheckNumericsV2 "
       "PlaceholderWithDefault Print",
       kAny, TranslateIdentity},
      {"Shape ShapeN", kAny, TranslateShape},
      {"Size Rank", kAny, TranslateSize},
      {"Reshape", kAny, TranslateReshape},
      {"ExpandDims", kAny, TranslateExpandDims},
      {"Squeeze", kAny, TranslateSqueeze},
      {"Transpose", kAny, TranslateTranspose},
      {"BroadcastTo Fill", kAny, TranslateBroadcast},
      {"ZerosLike OnesLike", kAny, TranslateFilledLike},
      {"Range", kNumber, TranslateRange},
      {"Tile", kAny, TranslateTile},
      {"Concat ConcatV2", kAny, TranslateConcat},
      {"Pack", kAny, TranslatePack},
      {"Unpack", kAny, TranslateUnpack},
      {"Split SplitV", kAny, TranslateSplit},
      {"Pad PadV2 MirrorPad", kAny, TranslatePad},
      {"Where", kAny, TranslateWhere},
  };
}

}  // namespace quantize::onnx
