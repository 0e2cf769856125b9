#include "passes/targets/tflite/translation.h"

#include <algorithm>

#include "passes/quantize/tflite_forms.h"
#include "rewriter/ops/ops.h"
#include "rewriter/ops/strided.h"

namespace quantize::tflite {
namespace {

// An image of one pixel may be too small for the graph; then only the batch is set.
Graph WithInitialSizes(const Graph& graph) {
  for (const bool sets_every_axis : {true, false}) {
    Graph initial = graph.Clone();
    for (const Node* input : initial.inputs()) {
      if (!input->output().shape().has_rank()) continue;
      Dims dims = input->output().shape().dims();
      std::replace(dims.begin(), sets_every_axis || dims.empty() ? dims.end() : dims.begin() + 1, kUnknownDim,
                   int64_t{1});
      initial.SetAttr(*input, "shape", Shape(dims));
    }
    if (InferTypes(initial).ok()) return initial;
  }
  return graph.Clone();
}

}  // namespace

Translation::Translation(const Graph& graph, const WriteOptions& options, PassContext& context)
    : options_(options), context_(context), initial_(WithInitialSizes(graph)) {}

void Translation::Remark(const Node& node, std::string reason) {
  context_.declined.push_back({"write_tflite", node.name(), std::move(reason)});
}

TensorId Translation::Held(Value value) {
  const auto [held, is_new] = held_.emplace(value, 0);
  if (is_new) held->second = Constant(*value.constant());
  return held->second;
}

TensorId Translation::Real(Value value) {
  const TensorId held = Held(value);
  if (!spec(held).grid) return held;
  const auto [real, is_new] = dequantized_.emplace(held, 0);
  if (is_new) real->second = Apply(Op::DEQUANTIZE, {held}, Like(value));
  return real->second;
}

absl::Status Translation::Set(Value value, TensorId tensor) {
  held_[value] = tensor;
  return absl::OkStatus();
}

TensorSpec Translation::Like(Value value) const {
  const Shape& sized = initial_.Find(value.node->name())->output(value.port).shape();
  Dims initial = (sized.rank() == value.shape().rank() ? sized : value.shape()).dims();
  std::replace(initial.begin(), initial.end(), kUnknownDim, int64_t{1});
  return {value.dtype(), {value.shape(), std::move(initial)}};
}

TensorSpec Translation::Like(Value value, const std::optional<Grid>& grid) const {
  return {grid ? DType::kInt8 : value.dtype(), Like(value).extent, grid};
}

TensorSpec Translation::Like(TensorId tensor) { return {spec(tensor).dtype, spec(tensor).extent, spec(tensor).grid}; }

absl::Status Translation::Emit(const Node& node, Op op, TensorIds inputs, Options options) {
  std::optional<Grid> grid;
  for (const TensorId input : inputs) grid = grid ? grid : spec(input).grid;
  TensorIds outputs;
  for (int port = 0; port < std::ssize(node.output_types()); ++port) {
    const Value value = node.output(port);
    outputs.push_back(held_[value] = AddTensor(Like(value, value.dtype() == DType::kFloat ? grid : std::nullopt)));
  }
  AddOperation({op, std::move(inputs), std::move(outputs), options});
  return absl::OkStatus();
}

TensorId Translation::Compute(Op op, TensorIds inputs) {
  const auto has_fewer_axes = [&](TensorId a, TensorId b) {
    return spec(a).extent.initial.size() < spec(b).extent.initial.size();
  };
  TensorSpec result = Like(*std::max_element(inputs.begin(), inputs.end(), has_fewer_axes));
  return Apply(op, std::move(inputs), std::move(result), ArithmeticOptions(op));
}

TensorId Translation::Cast(TensorId x, DType dtype) {
  if (spec(x).dtype == dtype) return x;
  if (!spec(x).constant) return Apply(Op::CAST, {x}, {dtype, spec(x).extent});
  if (spec(x).dtype != DType::kInt64 || dtype != DType::kInt32) return Constant(spec(x).constant->CastTo(dtype));
  // The end of a slice may be the largest integer.
  Ints values = spec(x).constant->ToInts();
  for (int64_t& value : values) value = std::clamp<int64_t>(value, INT32_MIN, INT32_MAX);
  return Constant(Tensor::Of(spec(x).constant->dims(), values).CastTo(dtype));
}

TensorId Translation::Transpose(TensorId x, const Ints& order) {
  if (spec(x).constant) return Constant(ops::Transpose(*spec(x).constant, order));
  TensorSpec result = Like(x);
  Dims dims;
  for (size_t i = 0; i < order.size(); ++i) {
    dims.push_back(spec(x).extent.shape.dims()[order[i]]);
    result.extent.initial[i] = spec(x).extent.initial[order[i]];
  }
  result.extent.shape = dims;
  return Apply(Op::TRANSPOSE, {x, Indices(order)}, result);
}

TensorId Translation::Reshape(TensorId x, const Extent& extent) {
  if (spec(x).constant) return Constant(spec(x).constant->Reshaped(extent.initial));
  return Apply(Op::RESHAPE, {x, Indices(extent.shape.dims())}, {spec(x).dtype, extent, spec(x).grid});
}

Options Translation::ArithmeticOptions(Op op, Activation activation) {
  if (op == Op::ADD) return lite::CreateAddOptions(file(), activation);
  if (op == Op::SUB) return lite::CreateSubOptions(file(), activation);
  if (op == Op::MUL) return lite::CreateMulOptions(file(), activation);
  if (op == Op::DIV) return lite::CreateDivOptions(file(), activation);
  return {};
}

absl::Status Direct(Translation& out, const Node& node, Op op) {
  TensorIds inputs;
  for (const Value input : node.inputs()) inputs.push_back(out.Real(input));
  return out.Emit(node, op, std::move(inputs), out.ArithmeticOptions(op));
}

TensorIds DataAndIndices(Translation& out, const Node& node) {
  TensorIds inputs = {TfliteMovesCodes(node) ? out.Held(node.input(0)) : out.Real(node.input(0))};
  for (int i = 1; i < node.num_inputs(); ++i) inputs.push_back(out.Int32(node.input(i)));
  return inputs;
}

absl::StatusOr<int> ConstantAxis(Value axis) {
  if (axis.constant() == nullptr || axis.constant()->size() != 1) return Unsupported("its axis is not constant");
  return static_cast<int>(axis.constant()->ToInts()[0]);
}

}  // namespace quantize::tflite
