#include "passes/simplify/queries.h"

#include <algorithm>
#include <limits>
#include <set>

#include "rewriter/ops/ops.h"

namespace quantize::simplify {

std::optional<Tensor> KnownTensor(Value value) {
  const TensorType& type = value.type();
  if (type.elements.empty() || std::ssize(type.elements) != type.shape.num_elements()) return std::nullopt;
  Ints numbers;
  for (const std::optional<int64_t>& element : type.elements) {
    if (!element) return std::nullopt;
    numbers.push_back(*element);
  }
  return Tensor::Of(type.shape.dims(), numbers).CastTo(type.dtype);
}

std::optional<Ints> ConstantInts(Value value) {
  const Tensor* tensor = value.constant();
  if (tensor == nullptr || !IsInteger(tensor->dtype())) return std::nullopt;
  return tensor->ToInts();
}

std::optional<float> ConstantScalar(Value value, Value other) {
  const Tensor* tensor = value.constant();
  if (tensor == nullptr || tensor->dtype() != DType::kFloat || tensor->size() != 1) return std::nullopt;
  if (tensor->rank() > std::max(other.shape().rank(), 0)) return std::nullopt;
  return tensor->floats()[0];
}

std::optional<Ints> ConstantAxes(Value axes, int rank) {
  const std::optional<Ints> values = ConstantInts(axes);
  return values ? NormalizeAxes(*values, rank) : std::nullopt;
}

std::optional<Ints> NormalizeAxes(Ints axes, int rank) {
  for (int64_t& axis : axes) {
    if (axis < -rank || axis >= rank) return std::nullopt;
    if (axis < 0) axis += rank;
  }
  return axes;
}

std::optional<Ints> PermutationOf(Value value) {
  if (!value || !value.node->Is("Transpose")) return std::nullopt;
  std::optional<Ints> permutation = ConstantInts(value.node->input(1));
  if (!permutation) return std::nullopt;
  Ints sorted = *permutation;
  std::sort(sorted.begin(), sorted.end());
  return IsIdentityPermutation(sorted) ? permutation : std::nullopt;
}

bool IsIdentityPermutation(const Ints& permutation) {
  int64_t next = 0;
  return std::all_of(permutation.begin(), permutation.end(), [&](int64_t axis) { return axis == next++; });
}

bool AllEqual(const std::optional<Ints>& values, int64_t expected) {
  return values && std::count(values->begin(), values->end(), expected) == std::ssize(*values);
}

bool HaveSameShape(Value a, Value b) {
  const Dims& dims = a.shape().dims();
  return a.shape().has_rank() && a.shape() == b.shape() && std::count(dims.begin(), dims.end(), kUnknownDim) <= 1;
}

std::vector<int> UsedPorts(const Node& node) {
  std::set<int> ports;
  for (const Use& use : node.uses()) ports.insert(use.reader->input(use.index).port);
  for (int port = 0; port < std::ssize(node.output_types()); ++port) {
    if (node.output(port).is_graph_output()) ports.insert(port);
  }
  return {ports.begin(), ports.end()};
}

const Node* NextInChain(Value value) {
  const Node* reader = value.sole_reader();
  return reader != nullptr && reader->input(0) == value ? reader : nullptr;
}

bool IsLayer(const Node& node) {
  return node.IsAnyOf({"Conv2D", "DepthwiseConv2dNative", "MatMul"}) && node.output().dtype() == DType::kFloat;
}

bool IsBatchNorm(const Node& node) {
  return node.IsAnyOf({"FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3", "BatchNormWithGlobalNormalization"});
}

bool IsFakeQuant(const Node& node) {
  return IsPerTensorFakeQuant(node) || node.Is("FakeQuantWithMinMaxVarsPerChannel");
}

bool IsPerTensorFakeQuant(const Node& node) {
  return node.IsAnyOf({"FakeQuantWithMinMaxArgs", "FakeQuantWithMinMaxVars"});
}

bool IsQuantizeAndDequantize(const Node& node) {
  return node.IsAnyOf(
      {"QuantizeAndDequantize", "QuantizeAndDequantizeV2", "QuantizeAndDequantizeV3", "QuantizeAndDequantizeV4"});
}

bool IsReshaping(const Node& node) { return node.IsAnyOf({"Reshape", "Squeeze", "ExpandDims"}); }

bool IsSwitch(const Node& node) { return node.IsAnyOf({"Switch", "RefSwitch"}); }

bool IsEnter(const Node& node) { return node.IsAnyOf({"Enter", "RefEnter"}); }

bool IsChannelsLast(const Node& node) { return !node.attr<std::string>("data_format").starts_with("NC"); }

bool IsPure(const Node& node) {
  const OpTraits traits = TraitsOf(node);
  return !traits.stateful && !traits.control_flow && !node.op().starts_with("Placeholder") && !node.Is("_Arg");
}

std::optional<Clamp> MatchClamp(const Node& node) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  if (node.output().dtype() != DType::kFloat) return std::nullopt;
  const Value x = node.input(0);
  if (node.Is("Relu")) return Clamp{x, 0, kInfinity};
  if (node.Is("Relu6")) return Clamp{x, 0, 6};
  if (node.Is("ClipByValue")) {
    const std::optional<float> low = ConstantScalar(node.input(1), x);
    const std::optional<float> high = ConstantScalar(node.input(2), x);
    if (low && high && *low <= *high) return Clamp{x, *low, *high};
  } else if (node.IsAnyOf({"Maximum", "Minimum"})) {
    const int side = x.constant() == nullptr ? 0 : 1;
    const Value input = node.input(side);
    const std::optional<float> bound = ConstantScalar(node.input(1 - side), input);
    if (bound && *bound < kInfinity && *bound > -kInfinity) {
      return node.Is("Maximum") ? Clamp{input, *bound, kInfinity} : Clamp{input, -kInfinity, *bound};
    }
  }
  return std::nullopt;
}

}  // namespace quantize::simplify
