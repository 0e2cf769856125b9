// Resizing, rearranging blocks of pixels, and picking detections.

#include <cmath>
#include <numeric>

#include "passes/targets/onnx/translation.h"
#include "rewriter/ops/ops.h"
#include "rewriter/ops/window.h"

namespace quantize::onnx {
namespace {

Attrs ResizeAttrs(const Node& node, bool has_whole_factors) {
  const bool aligns = node.attr<bool>("align_corners"), is_centered = node.attr<bool>("half_pixel_centers");
  const auto text = [](const char* word) { return std::string(word); };
  Attrs attrs = {{"coordinate_transformation_mode", text(aligns        ? "align_corners"
                                                         : is_centered ? "half_pixel"
                                                                       : "asymmetric")},
                 {"mode", text(node.Is("ResizeBilinear")  ? "linear"
                               : node.Is("ResizeBicubic") ? "cubic"
                                                          : "nearest")}};
  if (node.Is("ResizeNearestNeighbor")) {
    // Every pixel is then repeated, wherever its center is taken to be. Runtimes have a fast path for this spelling.
    const bool floors = !aligns && (has_whole_factors || !is_centered);
    if (floors) attrs["coordinate_transformation_mode"] = text("asymmetric");
    attrs["nearest_mode"] = text(floors ? "floor" : "round_prefer_ceil");
  } else if (node.Is("ResizeBicubic") && is_centered) {
    attrs["cubic_coeff_a"] = -0.5f;
    attrs["exclude_outside"] = int64_t{1};
  }
  return attrs;
}

// Runtimes divide by a scale where TensorFlow multiplies by its inverse, and so can pick the neighbouring pixel. With
// known sizes the choice is made here, by resizing a line of indices.
absl::Status GatherNearest(Translation& out, const Node& node, Held x) {
  for (const int axis : {1, 2}) {
    const int64_t from = node.input(0).shape().dim(axis), to = node.output().shape().dim(axis);
    Ints line(from);
    std::iota(line.begin(), line.end(), 0);
    const std::array inputs = {Tensor::Of<int64_t>({1, 1, from, 1}, line), Tensor::Vector(Ints{1, to})};
    ASSIGN_OR_RETURN(const std::vector<Tensor> sources, Evaluate(node, inputs));
    x = {out.At(x.name, x.Position(axis), out.Indices(sources[0].ToInts())), x.order};
  }
  return out.Set(node.output(), x);
}

absl::Status TranslateResize(Translation& out, const Node& node) {
  const Shape &from = node.input(0).shape(), &to = node.output().shape();
  const bool is_nearest = node.Is("ResizeNearestNeighbor");
  const bool has_sizes = NumElements({from.dim(1), from.dim(2), to.dim(1), to.dim(2)}) > 0;
  const bool has_whole_factors = has_sizes && to.dim(1) % from.dim(1) == 0 && to.dim(2) % from.dim(2) == 0;
  if (is_nearest && has_sizes && (!has_whole_factors || node.attr<bool>("align_corners"))) {
    return GatherNearest(out, node, out.Get(node.input(0)));
  }
  const Held x = out.Get(node.input(0), ChannelsFirst(4));
  Names inputs = {node.input(0).dtype() == node.output().dtype() ? x.name : out.Cast(x.name, DType::kFloat), "", ""};
  // ONNX Runtime would move a Transpose through the Resize, and then lack a kernel for that order of axes.
  const Ints given_order = out.Get(node.input(0)).order;
  if (node.Is("ResizeBicubic") || (given_order != x.order && given_order != PlainOrder(4))) {
    inputs[0] = out.Add("Reshape", {inputs[0], out.Add("Shape", {inputs[0]})}, {{"allowzero", int64_t{1}}});
  }
  if (has_whole_factors) {
    inputs[2] =
        out.Const(Tensor::Vector(Ints{1, 1, to.dim(1) / from.dim(1), to.dim(2) / from.dim(2)}).CastTo(DType::kFloat));
  } else if (to.is_static()) {
    inputs.push_back(out.Indices({to.dim(0), to.dim(3), to.dim(1), to.dim(2)}));
  } else {
    inputs.push_back(out.Concat({out.Pick(out.ShapeOf(node.input(0)), {0, 3}), out.Int64(node.input(1))}, 0));
  }
  return out.Set(node.output(), {out.Add("Resize", inputs, ResizeAttrs(node, has_whole_factors)), x.order});
}

// A resizing that ONNX lacks is a matrix for each axis, found by resizing the rows of an identity matrix.
absl::Status ResizeByMatrices(Translation& out, const Node& node) {
  const Shape &from = node.input(0).shape(), &to = node.output().shape();
  if (NumElements({from.dim(1), from.dim(2)}) <= 0)
    return Unsupported("the size of its images is not known; give --input-shape");
  std::vector<Tensor> inputs(1);
  for (int i = 1; i < node.num_inputs(); ++i) {
    RETURN_IF_ERROR(ConstantInput(node, i).status());
    inputs.push_back(*node.input(i).constant());
  }
  Held x = out.Get(node.input(0), ChannelsFirst(4));
  x.name = out.Cast(x.name, DType::kFloat);
  for (const int axis : {1, 2}) {
    // The other axis is one pixel that stays as it is.
    const int64_t size = from.dim(axis), resized = to.dim(axis);
    std::vector<Tensor> line = inputs;
    line[0] = Tensor(DType::kFloat, {1, axis == 1 ? size : 1, axis == 1 ? 1 : size, size});
    for (int64_t i = 0; i < size; ++i) line[0].mutable_floats()[i * size + i] = 1;
    for (size_t i = 1; i < line.size(); ++i) {
      std::vector<float> pair = line[i].ToFloats();
      pair.at(2 - axis) = i < 3 ? 1 : 0;
      line[i] = Tensor::Vector(pair).CastTo(line[i].dtype());
    }
    ASSIGN_OR_RETURN(const std::vector<Tensor> weights, Evaluate(node, line));
    const Name matrix = out.Const(weights[0].Reshaped({resized, size}));
    x = {out.Add("MatMul", axis == 1 ? Names{matrix, x.name} : Names{x.name, out.Transpose(matrix, {1, 0})}), x.order};
  }
  return out.Set(node.output(), x);
}

// Between [batch, size 0, block 0, size 1, block 1, ..., rest] and [blocks..., batch, sizes..., rest].
absl::Status TranslateBatchMove(Translation& out, const Node& node) {
  const bool to_batch = node.Is("SpaceToBatchND");
  ASSIGN_OR_RETURN(const Ints block, ConstantInput(node, 1));
  ASSIGN_OR_RETURN(const Ints margins, ConstantInput(node, 2));
  Dims small = (to_batch ? node.output() : node.input(0)).shape().dims();
  if (NumElements({small.begin() + 1, small.end()}) <= 0)
    return Unsupported("the size of its images is not known; give --input-shape");
  small[0] = -1;
  const auto count = std::ssize(block), rank = std::ssize(small);
  Dims large = small, interleaved = {-1}, grouped = block;
  grouped.append_range(small);
  Ints order = PlainOrder(static_cast<int>(rank + count)), pads(2 * rank);
  order[count] = 0;
  for (int64_t i = 0; i < count; ++i) {
    large[i + 1] *= block[i];
    interleaved.insert(interleaved.end(), {small[i + 1], block[i]});
    order[i] = 2 * i + 2;
    order[count + 1 + i] = 2 * i + 1;
    pads[i + 1] = margins[2 * i];
    pads[rank + i + 1] = margins[2 * i + 1];
  }
  interleaved.insert(interleaved.end(), small.begin() + count + 1, small.end());
  Name x = out.Plain(node.input(0));
  if (to_batch) {
    x = out.Reshape(out.Add("Pad", {x, out.Indices(pads)}), interleaved);
    return out.Set(node.output(), out.Reshape(out.Transpose(x, order), small));
  }
  x = out.Transpose(out.Reshape(x, grouped),
                    Held{.order = order}.Positions(PlainOrder(static_cast<int>(order.size()))));
  x = out.Reshape(x, large);
  for (int64_t i = 1; i <= count; ++i) x = out.Slice(x, i, pads[i], large[i] - pads[rank + i]);
  return out.Set(node.output(), x);
}

absl::Status TranslateDepthMove(Translation& out, const Node& node) {
  const Held x =
      out.Get(node.input(0), node.attr<std::string>("data_format") == "NCHW" ? PlainOrder(4) : ChannelsFirst(4));
  return out.Set(node.output(),
                 {out.Add(node.op(), {x.name}, {{"blocksize", node.attr<int64_t>("block_size")}}), x.order});
}

// One strided slice for each tap of the window, unless the patches tile the image.
absl::Status TranslatePatches(Translation& out, const Node& node) {
  ASSIGN_OR_RETURN(const Window window, Window::Parse(node));
  const Shape& shape = node.input(0).shape();
  if (shape.dim(1) <= 0 || shape.dim(2) <= 0)
    return Unsupported("the size of its images is not known; give --input-shape");
  const Held x = out.Get(node.input(0), ChannelsFirst(4));
  const int64_t side = window.size[0];
  if (window.size[1] == side && window.strides == window.size && window.dilations == Window().dilations &&
      shape.dim(1) % side == 0 && shape.dim(2) % side == 0) {
    return out.Set(node.output(), {out.Add("SpaceToDepth", {x.name}, {{"blocksize", side}}), x.order});
  }
  const AxisPlacement rows = window.Place(0, shape.dim(1), side),
                      columns = window.Place(1, shape.dim(2), window.size[1]);
  const Name padded = out.Add(
      "Pad",
      {x.name, out.Indices({0, 0, rows.pad_before, columns.pad_before, 0, 0, rows.pad_after, columns.pad_after})});
  const auto tap = [&](const Name& image, int axis, int64_t index, const AxisPlacement& placed) {
    const int64_t first = index * window.dilations[axis], stride = window.strides[axis];
    return out.Slice(image, 2 + axis, first, first + (placed.output_size - 1) * stride + 1, stride);
  };
  Names taps;
  for (int64_t row = 0; row < side; ++row) {
    const Name line = tap(padded, 0, row, rows);
    for (int64_t column = 0; column < window.size[1]; ++column) taps.push_back(tap(line, 1, column, columns));
  }
  return out.Set(node.output(), {out.Concat(std::move(taps), 1), x.order});
}

// ONNX's op takes batches and classes, and lists the batch, class and index of each box.
absl::Status TranslateSuppression(Translation& out, const Node& node) {
  const Tensor* sigma = node.input(5).constant();
  if (node.num_inputs() > 5 && (sigma == nullptr || sigma->ToFloats()[0] != 0)) return Unsupported("it is soft");
  const Name scores = out.Plain(node.input(1)), most = out.FlatInt64(node.input(2));
  const Name overlap =
      node.num_inputs() > 3 ? out.Plain(node.input(3)) : out.Scalar(node.attr<float>("iou_threshold", 0.5f));
  Names inputs = {out.Unsqueeze(out.Plain(node.input(0)), {0}), out.Unsqueeze(scores, {0, 1}), most,
                  out.Reshape(overlap, {1})};
  if (node.num_inputs() > 4) inputs.push_back(out.Reshape(out.Plain(node.input(4)), {1}));
  const Name picked = out.At(out.Add("NonMaxSuppression", inputs), 1, out.Scalar(2, DType::kInt64));
  const auto filled = [&](const Name& list) {
    if (!node.attr<bool>("pad_to_max_output_size")) return list;
    return out.Add("Pad",
                   {list, out.Concat({out.Indices({0}), out.Add("Sub", {most, out.Add("Shape", {picked})})}, 0)});
  };
  Names results = {filled(out.Cast(picked, DType::kInt32))};
  if (node.Is("NonMaxSuppressionV5")) results.push_back(filled(out.At(scores, 0, picked)));
  results.push_back(out.Cast(out.Add("Size", {picked}), DType::kInt32));
  for (int port = 0; port < std::ssize(node.output_types()); ++port)
    RETURN_IF_ERROR(out.Set(node.output(port), results[port]));
  return absl::OkStatus();
}

}  // namespace

std::vector<OpRule> ImageRules() {
  using enum Takes;
  return {
      {"ResizeBilinear ResizeBicubic ResizeNearestNeighbor", kNumber, TranslateResize},
      {"ResizeArea ScaleAndTranslate", kNumber, ResizeByMatrices},
      {"SpaceToBatchND BatchToSpaceND", kAny, TranslateBatchMove},
      {"DepthToSpace SpaceToDepth", kFloat, TranslateDepthMove},
      {"ExtractImagePatches", kFloat, TranslatePatches},
      {"NonMaxSuppression NonMaxSuppressionV2 NonMaxSuppressionV3 NonMaxSuppressionV4 NonMaxSuppressionV5", kFloat,
       TranslateSuppression},
  };
}

}  // namespace quantize::onnx
