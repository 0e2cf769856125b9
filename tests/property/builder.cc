#include "tests/property/builder.h"

#include <cmath>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "rewriter/ops/ops.h"

namespace quantize::property {

Ints Builder::Permutation(int count) {
  Ints order(count);
  std::iota(order.begin(), order.end(), 0);
  for (int i = 1; i < count; ++i) std::swap(order[i], order[Int(0, i)]);
  return order;
}

Tensor Builder::Uniform(Dims dims, float low, float high) {
  Tensor tensor(DType::kFloat, std::move(dims));
  for (float& value : tensor.mutable_floats()) value = Real(low, high);
  return tensor;
}

Value Builder::Op(const std::string& op, std::vector<Value> inputs, Attrs attrs) {
  if (std::count(inputs.begin(), inputs.end(), Value{}) > 0) return {};
  if (!inputs.empty() && !absl::StartsWith(op, "FakeQuant") && op != "LoopCond" && op != "GatherV2") {
    attrs.emplace("T", inputs[op == "SelectV2" ? 1 : 0].dtype());
  }
  const Node& node = graph.Add({absl::AsciiStrToLower(op), op, std::move(attrs)}, std::move(inputs));
  return InferNodeTypes(graph, node).ok() ? node.output() : Value{};
}

Value Builder::Const(Tensor value) {
  const Value constant = Op("Const", {}, ConstAttrs(std::move(value)));
  // TensorFlow ties a constant to its branch or loop by a control edge, unless it was made outside.
  if (pivot == nullptr || OneIn(2)) return Capture(constant);
  graph.AddControlEdge(*pivot, *constant.node);
  return constant;
}

Value Builder::Capture(Value outer) {
  return frame.empty() ? outer : Op("Enter", {outer}, {{"frame_name", frame}, {"is_constant", true}});
}

Value Builder::Pairs(const Ints& values) {
  return Const(Tensor::Of<int64_t>({std::ssize(values) / 2, 2}, values).CastTo(DType::kInt32));
}

void Builder::Degenerate(Tensor& tensor) {
  const int64_t channels = tensor.rank() == 0 || OneIn(4) ? 1 : tensor.dim(-1);
  const float factor = Pick({0.0F, 0.0F, 1e-9F, 1e-30F, 30.0F});
  const float offset = Pick({0.0F, 0.0F, 0.0F, 1.0F});
  for (int64_t i = Int(0, channels - 1); i < tensor.size(); i += channels) {
    tensor.mutable_floats()[i] = tensor.floats()[i] * factor + offset;
  }
}

Value Builder::Parameter(const Dims& dims, float bound) {
  if (NumElements(dims) <= 0) return {};
  for (const Node* node : graph.nodes()) {
    const Tensor* value = node->output().constant();
    const bool fits = value != nullptr && value->dtype() == DType::kFloat && value->dims() == dims;
    if (fits && node->control_inputs().empty() && OneIn(4)) return Capture(node->output());
  }
  Tensor tensor = Uniform(dims, OneIn(8) ? 0 : -bound, bound);
  if (OneIn(6)) Degenerate(tensor);
  return Const(std::move(tensor));
}

Value Builder::Weights(const Dims& dims) {
  if (NumElements(dims) <= 0) return {};
  const int64_t fan_in = NumElements(dims) / dims.back();
  const float bound = 1.5F / std::sqrt(static_cast<float>(fan_in));
  const Attrs grid = {{"narrow_range", OneIn(2)}, {"num_bits", Pick<int64_t>({8, 8, 4})}};
  switch (Int(0, 15)) {
    case 0:
      return Op("Identity", {Parameter(dims, bound)});
    case 1:
      return Op("Mul", {Parameter(dims, bound), Parameter({dims.back()})});
    case 2:
      return Op("Reshape", {Weights({fan_in, dims.back()}), Indices(dims)});
    case 3: {
      Dims stored = dims;
      Ints order(dims.size());
      std::iota(order.begin(), order.end(), 0);
      std::swap(stored.back(), stored[dims.size() - 2]);
      std::swap(order.back(), order[dims.size() - 2]);
      return Op("Transpose", {Weights(stored), Indices(order)});
    }
    case 4:
      return Op("FakeQuantWithMinMaxVars", {Parameter(dims, bound), Scalar(Real(-bound, 0)), Scalar(bound)}, grid);
    case 5:
      return Op("FakeQuantWithMinMaxVarsPerChannel",
                {Parameter(dims, bound), Const(Uniform({dims.back()}, -bound, -bound / 2)),
                 Const(Uniform({dims.back()}, bound / 2, bound))},
                grid);
    default:
      return Parameter(dims, bound);
  }
}

Ints Builder::Spatial(Value x, int64_t rows, int64_t columns) const {
  return IsChannelsFirst(x) ? Ints{1, 1, rows, columns} : Ints{1, rows, columns, 1};
}

void Builder::RemoveFrom(int first) {
  std::vector<const Node*> nodes = graph.nodes();
  std::erase_if(nodes, [&](const Node* node) { return node->id() < first; });
  graph.Remove(nodes);
}

Value AnyOf(std::span<const Block> blocks, Builder& b, Value x) {
  return x.shape().rank() < 1 ? Value{} : blocks[b.Int(0, std::ssize(blocks) - 1)](b, x);
}

}  // namespace quantize::property
