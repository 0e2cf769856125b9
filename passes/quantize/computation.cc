#include "passes/quantize/computation.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "rewriter/graph/matcher.h"
#include "rewriter/ops/ops.h"
#include "rewriter/ops/window.h"

namespace quantize {
namespace {

using Kind = Computation::Kind;

// A float sum of this many codes is still exact.
constexpr int64_t kMostSummedCodes = 65793;
// The longest spelling of GELU is 9 nodes deep.
constexpr int kDeepestTable = 12;

bool IsScalarConstant(Value value) { return value.constant() != nullptr && value.constant()->size() == 1; }

// One step of what may follow any computation for free: a clamp, or a positive factor.
struct Finish {
  Value input;
  double gain = 1;
  Range clamp = Range::Unbounded();
};

std::optional<Finish> MatchFinish(Value value) {
  const Node& node = *value.node;
  Finish finish{node.input(0)};
  float factor = 0;
  if (node.Is("Relu")) {
    finish.clamp.min = 0;
  } else if (node.Is("Relu6")) {
    finish.clamp = {0, 6};
  } else if (node.Is("ClipByValue") && IsScalarConstant(node.input(1)) && IsScalarConstant(node.input(2))) {
    finish.clamp = {node.input(1).constant()->ToFloats()[0], node.input(2).constant()->ToFloats()[0]};
  } else if (node.Is("Mul") && m::Mul(m::Any(&finish.input), m::Scalar(&factor)).Matches(node) && factor > 0) {
    finish.gain = factor;
  } else {
    return std::nullopt;
  }
  const bool is_exclusive =
      finish.input.sole_reader() != nullptr && finish.input.shape().rank() == value.shape().rank();
  if (!is_exclusive || !(finish.clamp.min <= finish.clamp.max)) return std::nullopt;
  return finish;
}

// Finds the one tensor of which a value is an elementwise function.
class TableFinder {
 public:
  explicit TableFinder(bool allows_vectors) : allows_vectors_(allows_vectors) {}

  Value SourceOf(Value value, int depth = 0) {
    if (const auto known = sources_.find(value); known != sources_.end()) return known->second;
    const Value source = Search(value, depth);
    return sources_[value] = source;
  }

  void CollectNodes(Value value, Value source, std::vector<const Node*>& nodes) const {
    if (value == source || value.constant() != nullptr) return;
    if (std::ranges::contains(nodes, value.node)) return;
    for (const Value input : value.node->inputs()) CollectNodes(input, source, nodes);
    nodes.push_back(value.node);
  }

 private:
  Value Search(Value value, int depth) {
    const Node& node = *value.node;
    if (depth > kDeepestTable || TraitsOf(node).role != QuantRole::kElementwise || LayerEndingAt(value)) return value;
    Value source;
    for (const Value input : node.inputs()) {
      if (allows_vectors_ ? input.constant() != nullptr : IsScalarConstant(input)) continue;
      const Value origin = SourceOf(input, depth + 1);
      if (input.constant() != nullptr || (source && origin != source)) return value;
      source = origin;
    }
    if (!source || source.dtype() != DType::kFloat || source.shape().rank() != value.shape().rank()) return value;
    // A clamp or factor that its producer can apply belongs to the producer.
    const std::optional<Finish> finish = MatchFinish(value);
    return finish && finish->input == source ? value : source;
  }

  const bool allows_vectors_;
  absl::flat_hash_map<Value, Value> sources_;
};

bool HasIntegerAveragePool(const Node& node) {
  const absl::StatusOr<Window> window = Window::Parse(node);
  const Shape& shape = node.input(0).shape();
  if (!window.ok() || window->layout != Layout::kNhwc || shape.dim(3) == kUnknownDim) return false;
  const bool knows_borders = window->padding == Padding::kValid || (shape.dim(1) > 0 && shape.dim(2) > 0);
  return knows_borders && window->size[0] * window->size[1] <= kMostSummedCodes;
}

// A padding value that is off the grid saturates, which is harmless only as a floor for a max pool.
bool PadsWithCode(const Node& pad) {
  if (!IsScalarConstant(pad.input(2))) return false;
  const float value = pad.input(2).constant()->ToFloats()[0];
  const Node* reader = pad.output().sole_reader();
  return value == 0 || (value < -1e9f && reader != nullptr && reader->Is("MaxPool"));
}

void DescribeCore(Computation& computation) {
  const Node& node = *computation.core.node;
  const auto set = [&](Kind kind, std::vector<Value> operands) {
    const auto is_activation = [](Value value) {
      return value.dtype() == DType::kFloat && value.constant() == nullptr;
    };
    if (!std::all_of(operands.begin(), operands.end(), is_activation)) return;
    computation.kind = kind;
    computation.operands = std::move(operands);
  };
  const QuantRole role = TraitsOf(node).role;
  computation.nodes.push_back(&node);
  if (const std::optional<Layer> layer = LayerEndingAt(computation.core)) {
    if (layer->node != &node) computation.nodes.push_back(layer->node);
    set(Kind::kLayer, {layer->input()});
  } else if (const std::optional<ChannelAffine> affine = MatchChannelAffine(computation.core)) {
    if (node.Is("BiasAdd") && node.input(0) != affine->input) computation.nodes.push_back(node.input(0).node);
    set(Kind::kAffine, {affine->input});
  } else if (node.IsAnyOf({"Add", "AddV2", "AddN"}) && node.num_inputs() == 2) {
    set(Kind::kAdd, node.inputs());
  } else if (node.Is("Mul")) {
    set(Kind::kMul, node.inputs());
  } else if (role == QuantRole::kAveragePool && HasIntegerAveragePool(node)) {
    set(Kind::kAveragePool, {node.input(0)});
  } else if (role == QuantRole::kMean && ReducedCount(node).value_or(kMostSummedCodes + 1) <= kMostSummedCodes) {
    set(Kind::kMean, {node.input(0)});
  } else if (node.Is("ConcatV2")) {
    set(Kind::kConcat, {node.inputs().begin(), node.inputs().end() - 1});
  } else if (const Value source = SelectedFrom(node)) {
    set(Kind::kSelection, {source});
  }
}

}  // namespace

Computation Describe(Value value) {
  Computation computation{.core = value};
  if (value.dtype() != DType::kFloat) return computation;
  TableFinder tables(/*allows_vectors=*/false);
  if (const Value source = tables.SourceOf(value); source != value) {
    computation.kind = Kind::kTable;
    computation.operands = {source};
    tables.CollectNodes(value, source, computation.nodes);
    return computation;
  }
  while (const std::optional<Finish> finish = MatchFinish(computation.core)) {
    const auto gain = static_cast<float>(computation.gain);
    computation.clamp = Range{finish->clamp.min * gain, finish->clamp.max * gain}.ClampedTo(computation.clamp);
    computation.gain *= finish->gain;
    computation.nodes.push_back(computation.core.node);
    computation.core = finish->input;
  }
  DescribeCore(computation);
  // Two branches of one tensor that differ by channel, as in PReLU, would take a rounding for each of their nodes.
  if (computation.kind == Kind::kAdd || computation.kind == Kind::kMul) {
    if (TableFinder(/*allows_vectors=*/true).SourceOf(computation.core) != computation.core)
      computation.kind = Kind::kFloat;
  }
  std::reverse(computation.nodes.begin(), computation.nodes.end());
  return computation;
}

Value SelectedFrom(const Node& node) {
  const QuantRole role = TraitsOf(node).role;
  if (role == QuantRole::kMaxPool) {
    const absl::StatusOr<Window> window = Window::Parse(node);
    const bool fits = window.ok() && window->layout == Layout::kNhwc && window->padding != Padding::kExplicit;
    return fits && node.Is("MaxPool") ? node.input(0) : Value{};
  }
  if (node.Is("Split")) return node.input(1);
  // SpaceToBatch can only pad with code 0.
  if (role != QuantRole::kMovement || node.attr<DType>("T") != DType::kFloat || node.op().starts_with("SpaceToBatch")) {
    return {};
  }
  return !node.Is("PadV2") || PadsWithCode(node) ? node.input(0) : Value{};
}

std::optional<ChannelAffine> MatchChannelAffine(Value value) {
  const int64_t channels = value.shape().dim(3);
  if (value.shape().rank() != 4 || channels <= 0 || !value.node->IsAnyOf({"BiasAdd", "Mul"})) return std::nullopt;
  ChannelAffine affine{value, std::vector<float>(channels, 1), std::vector<float>(channels, 0)};
  const Tensor* constant = nullptr;
  const Pattern per_channel = m::Const(&constant).Where(
      [&](Value) { return constant->rank() > 0 && constant->size() == channels && constant->dim(-1) == channels; });
  Value input;
  const Pattern same_shape =
      m::Any(&input).Where([&](Value x) { return x.shape().rank() == 4 && x.shape().dim(3) == channels; });
  if (value.node->attr<std::string>("data_format") != "NCHW" &&
      m::Op({"BiasAdd"}, {same_shape, per_channel}).Matches(value)) {
    affine.offset = constant->ToFloats();
    affine.input = input;
  }
  if ((affine.input == value || affine.input.sole_reader() != nullptr) &&
      m::Mul(same_shape, per_channel).Matches(affine.input)) {
    affine.scale = constant->ToFloats();
    affine.input = input;
  }
  if (affine.input == value) return std::nullopt;
  return affine;
}

bool IsPaddedPool(const Node& pool) {
  const absl::StatusOr<Window> window = Window::Parse(pool);
  if (!window.ok()) return true;
  for (const int axis : {0, 1}) {
    const int64_t size = pool.input(0).shape().dim(axis + 1);
    if (window->padding != Padding::kValid &&
        (size <= 0 || window->Place(axis, size, window->size[axis]).pad_after > 0))
      return true;
  }
  return false;
}

std::optional<int64_t> ReducedCount(const Node& mean) {
  const Tensor* axes = mean.input(1).constant();
  if (axes == nullptr) return std::nullopt;
  Dims reduced;
  for (const int64_t axis : axes->ToInts()) reduced.push_back(mean.input(0).shape().dim(static_cast<int>(axis)));
  const int64_t count = NumElements(reduced);
  return count > 0 ? std::optional(count) : std::nullopt;
}

int AccumulatedOperand(const Computation& add) {
  if (add.operands[0].shape() != add.operands[1].shape()) return -1;
  for (const int index : {1, 0}) {
    if (add.operands[index].sole_reader() != nullptr && LayerEndingAt(add.operands[index])) return index;
  }
  return -1;
}

absl::StatusOr<std::vector<float>> EvaluateTable(const Computation& table, const std::vector<float>& arguments) {
  absl::flat_hash_map<Value, Tensor> known = {{table.operands[0], Tensor::Vector(arguments)}};
  for (const Node* node : table.nodes) {
    std::vector<Tensor> inputs;
    for (const Value input : node->inputs()) {
      inputs.push_back(input.constant() != nullptr ? input.constant()->Reshaped({}) : known.at(input));
    }
    if (node->Is("BiasAdd")) {
      inputs = {inputs[0].Reshaped({inputs[0].size(), 1}), inputs[1].Reshaped({1})};
    }
    ASSIGN_OR_RETURN(const std::vector<Tensor> results, Evaluate(*node, inputs));
    known[node->output()] = results[0].Reshaped({results[0].size()});
  }
  return known.at(table.core).ToFloats();
}

}  // namespace quantize
