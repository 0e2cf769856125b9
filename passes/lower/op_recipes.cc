#include "passes/lower/op_recipes.h"

#include <algorithm>

#include "rewriter/ops/window.h"

namespace quantize {
namespace {

double StepOn(const Grid& grid, const Computation& computation, const Codes& operand) {
  return operand.grid.scale * computation.gain / grid.scale;
}

Unscaled SumAlong(CodeWriter& writer, const Codes& operand, Value axes, Attrs attrs, int64_t count) {
  return {writer.patch().Float("Sum", {writer.Centered(operand), axes}, std::move(attrs)),
          {operand.grid.scale / static_cast<double>(count)}};
}

// How many of the window's taps fall inside the input, at each output position along an axis.
std::vector<int64_t> TapsInside(const Window& window, int axis, int64_t size) {
  const AxisPlacement placed = window.Place(axis, size, window.size[axis]);
  std::vector<int64_t> taps;
  for (int64_t i = 0; i < placed.output_size; ++i) {
    const int64_t start = i * window.strides[axis] - placed.pad_before;
    taps.push_back(std::min(start + window.size[axis], size) - std::max<int64_t>(start, 0));
  }
  return taps;
}

Codes EmitMaxPool(CodeWriter& writer, const Node& pool, const Codes& operand) {
  const std::vector<Value> range = writer.CodeRange(operand.grid.zero_point);
  Attrs attrs;
  for (const char* name : {"ksize", "strides", "padding"}) attrs[name] = pool.attrs().at(name);
  return {writer.patch().Typed(DType::kQuint8, "QuantizedMaxPool", {operand.value, range[0], range[1]}, attrs),
          operand.grid};
}

}  // namespace

Codes EmitAdd(CodeWriter& writer, const Computation& add, std::span<const Codes> operands, const Grid& grid) {
  const std::vector<double> steps = ExactSteps({StepOn(grid, add, operands[0]), StepOn(grid, add, operands[1])});
  const Value sum =
      writer.patch().Float("Add", {writer.Centered(operands[0], steps[0]), writer.Centered(operands[1], steps[1])});
  return writer.Round(sum, grid, add.clamp);
}

Codes EmitResidualAdd(CodeWriter& writer, const Computation& add, const Unscaled& sum, const Codes& skip,
                      const Grid& grid) {
  const Value total = writer.patch().Float("Add", {writer.Scale(sum, add.gain / grid.scale),
                                                   writer.Centered(skip, ExactSteps({StepOn(grid, add, skip)})[0])});
  return writer.Round(total, grid, add.clamp);
}

Codes EmitConcat(CodeWriter& writer, const Computation& concat, std::span<const Codes> operands, const Grid& grid) {
  const Node& node = *concat.core.node;
  const bool is_copy = concat.is_bare() && std::all_of(operands.begin(), operands.end(),
                                                       [&](const Codes& operand) { return operand.grid == grid; });
  std::vector<Value> inputs;
  for (const Codes& operand : operands) {
    inputs.push_back(is_copy ? operand.value
                             : writer.Centered(operand, ExactSteps({StepOn(grid, concat, operand)})[0]));
  }
  inputs.push_back(node.inputs().back());
  const Value joined = writer.patch().Typed(is_copy ? DType::kQuint8 : DType::kFloat, "ConcatV2", inputs, node.attrs());
  return is_copy ? Codes{joined, grid} : writer.Round(joined, grid, concat.clamp);
}

absl::StatusOr<Codes> EmitTable(CodeWriter& writer, const Computation& table, const Codes& operand, const Grid& grid) {
  std::vector<float> arguments;
  for (int code = 0; code < 256; ++code)
    arguments.push_back(static_cast<float>(code - operand.grid.zero_point) * operand.grid.scale);
  ASSIGN_OR_RETURN(const std::vector<float> results, EvaluateTable(table, arguments));
  std::vector<uint8_t> entries;
  for (const float result : results) entries.push_back(NearestCode(result, grid));
  Patch& patch = writer.patch();
  const Value looked_up = patch.Add(
      "GatherV2",
      {patch.Const("table", Tensor::Vector(entries).Bitcast(DType::kQuint8)),
       writer.Cast(operand.value, DType::kQuint8, DType::kInt32), patch.Const("axis", Tensor::Scalar<int32_t>(0))},
      {{"Tparams", DType::kQuint8}, {"Tindices", DType::kInt32}, {"Taxis", DType::kInt32}});
  return Codes{looked_up, grid};
}

Unscaled EmitMul(CodeWriter& writer, std::span<const Codes> operands) {
  const Value product = writer.patch().Float("Mul", {writer.Centered(operands[0]), writer.Centered(operands[1])});
  // The Rint changes no value. It keeps TensorFlow's optimizer from moving the next factor into the product.
  return {writer.patch().Float("Rint", {product}), {double{operands[0].grid.scale} * operands[1].grid.scale}};
}

Unscaled EmitMean(CodeWriter& writer, const Node& mean, const Codes& operand) {
  return SumAlong(writer, operand, mean.input(1), mean.attrs(), *ReducedCount(mean));
}

Unscaled EmitAveragePool(CodeWriter& writer, const Node& pool, const Codes& operand) {
  Patch& patch = writer.patch();
  const Window window = *Window::Parse(pool);
  const Shape& shape = pool.input(0).shape();
  const int64_t taps = window.size[0] * window.size[1];
  if (window.padding == Padding::kValid && window.size == std::array{shape.dim(1), shape.dim(2)}) {
    return SumAlong(writer, operand, patch.Indices("axes", {1, 2}), {{"keep_dims", true}, {"Tidx", DType::kInt32}},
                    taps);
  }
  const Dims filter_dims = {window.size[0], window.size[1], shape.dim(3), 1};
  const Value ones = patch.Const("ones", Tensor::Of(filter_dims, std::vector<int8_t>(NumElements(filter_dims), 1)));
  Unscaled sum{
      patch.Float("DepthwiseConv2dNative", {writer.Centered(operand), writer.Cast(ones, DType::kInt8, DType::kFloat)},
                  {{"strides", pool.attrs().at("strides")}, {"padding", pool.attrs().at("padding")}}),
      {operand.grid.scale / static_cast<double>(taps)}};
  if (window.padding == Padding::kValid) return sum;
  const std::vector<int64_t> rows = TapsInside(window, 0, shape.dim(1));
  const std::vector<int64_t> columns = TapsInside(window, 1, shape.dim(2));
  sum.scale.clear();
  for (const int64_t height : rows) {
    for (const int64_t width : columns) sum.scale.push_back(operand.grid.scale / static_cast<double>(height * width));
  }
  sum.scale_dims = {1, static_cast<int64_t>(rows.size()), static_cast<int64_t>(columns.size()), 1};
  return sum;
}

std::vector<Codes> EmitSelection(CodeWriter& writer, const Node& node, const Codes& operand) {
  if (node.Is("MaxPool")) return {EmitMaxPool(writer, node, operand)};
  if (node.IsAnyOf({"Pad", "PadV2"})) {
    const float value = node.Is("PadV2") ? node.input(2).constant()->ToFloats()[0] : 0;
    return {writer.Pad(operand, node.input(1), node.input(1).dtype(), NearestCode(value, operand.grid))};
  }
  // Ops that touch the elements have kernels for uint8 but not for quint8.
  const bool only_relabels = node.IsAnyOf({"Reshape", "Squeeze", "ExpandDims", "Identity"});
  std::vector<Value> inputs = node.inputs();
  *std::find(inputs.begin(), inputs.end(), SelectedFrom(node)) =
      only_relabels ? operand.value : writer.Bitcast(operand.value, DType::kQuint8, DType::kUint8);
  const Value moved =
      writer.patch().Typed(only_relabels ? DType::kQuint8 : DType::kUint8, node.op(), inputs, node.attrs());
  std::vector<Codes> results;
  for (size_t port = 0; port < node.output_types().size(); ++port) {
    const Value result = moved.node->output(static_cast<int>(port));
    results.push_back({only_relabels ? result : writer.Bitcast(result, DType::kUint8, DType::kQuint8), operand.grid});
  }
  return results;
}

}  // namespace quantize
