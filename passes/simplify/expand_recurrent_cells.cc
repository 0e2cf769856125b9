// LSTMBlockCell, GRUBlockCell, BlockLSTM  =>  MatMul, Split, Sigmoid, Tanh, Mul and Add, for each step
//
// Only TensorFlow has these ops. Their products become layers, which are then quantized like any other. A BlockLSTM
// needs a constant number of steps.

#include "passes/simplify/builders.h"
#include "passes/simplify/unroll_loops.h"

namespace quantize {
namespace simplify {
namespace {

// [x, state] * weights + bias, in `count` equal parts.
std::vector<Value> ProjectToGates(Patch& patch, Value x, Value state, Value weights, Value bias, int count) {
  const Value product = patch.Float("MatMul", {AddConcat(patch, DType::kFloat, {x, state}, 1), weights});
  const Value sum = patch.Float("BiasAdd", {product, bias});
  if (count == 1) return {sum};
  const Node& split = *patch.Float("Split", {AddAxis(patch, 1), sum}, {{"num_split", int64_t{count}}}).node;
  std::vector<Value> gates;
  for (int port = 0; port < count; ++port) gates.push_back(split.output(port));
  return gates;
}

constexpr int kCellPort = 1;
constexpr int kStatePort = 6;

// One value for each port. The node's last five inputs are the weights, three peephole vectors and the bias.
std::vector<Value> AddLstmStep(Patch& patch, const Node& node, Value x, Value cell, Value state) {
  const bool is_v2 = node.Is("BlockLSTMV2");
  const auto parameter = [&](int index) { return node.inputs().end()[index - 5]; };
  const auto gate = [&](Value sum, Value seen, int peephole) {
    if (node.attr<bool>("use_peephole"))
      sum = patch.Float("AddV2", {sum, patch.Float("Mul", {seen, parameter(peephole)})});
    return patch.Float("Sigmoid", {sum});
  };
  const std::vector<Value> sums = ProjectToGates(patch, x, state, parameter(0), parameter(4), 4);
  const Value forget_bias = patch.Scalar("forget_bias", node.attr<float>("forget_bias", is_v2 ? 0 : 1));
  const Value admit = gate(sums[0], cell, 1);
  const Value forget = gate(patch.Float("AddV2", {sums[is_v2 ? 1 : 2], forget_bias}), cell, 2);
  const Value candidate = patch.Float("Tanh", {sums[is_v2 ? 2 : 1]});
  cell = patch.Float("AddV2", {patch.Float("Mul", {admit, candidate}), patch.Float("Mul", {forget, cell})});
  if (const auto clip = node.attr<float>("cell_clip", is_v2 ? 0 : 3); clip > 0) {
    cell = patch.Float("ClipByValue", {cell, patch.Scalar("low", -clip), patch.Scalar("high", clip)});
  }
  const Value emit = gate(sums[3], cell, 3), squashed = patch.Float("Tanh", {cell});
  return {admit, cell, forget, emit, candidate, squashed, patch.Float("Mul", {emit, squashed})};
}

// Steps beyond the first `steps` give zeros.
std::vector<Value> AddLstmSequence(Patch& patch, const Node& node, int64_t steps, int64_t length) {
  const Node& inputs = *patch.Float("Unpack", {node.input(1)}, {{"num", length}, {"axis", int64_t{0}}}).node;
  std::vector<std::vector<Value>> series(kStatePort + 1,
                                         std::vector(length, patch.Float("ZerosLike", {node.input(2)})));
  Value cell = node.input(2), state = node.input(3);
  for (int step = 0; step < steps; ++step) {
    const std::vector<Value> results = AddLstmStep(patch, node, inputs.output(step), cell, state);
    for (size_t port = 0; port < series.size(); ++port) series[port][step] = results[port];
    cell = results[kCellPort];
    state = results[kStatePort];
  }
  std::vector<Value> stacked;
  for (const std::vector<Value>& parts : series) stacked.push_back(patch.Float("Pack", parts, {{"N", length}}));
  return stacked;
}

std::vector<Value> AddGruStep(Patch& patch, const Node& node) {
  const Value x = node.input(0), state = node.input(1);
  const std::vector<Value> sums = ProjectToGates(patch, x, state, node.input(2), node.input(4), 2);
  const Value reset = patch.Float("Sigmoid", {sums[0]}), update = patch.Float("Sigmoid", {sums[1]});
  const Value recalled = patch.Float("Mul", {state, reset});
  const Value candidate = patch.Float("Tanh", ProjectToGates(patch, x, recalled, node.input(3), node.input(5), 1));
  const Value kept = patch.Float("Mul", {update, patch.Float("Sub", {state, candidate})});
  return {reset, update, candidate, patch.Float("AddV2", {kept, candidate})};
}

Outcome ExpandCell(const Node& node, Patch& patch) {
  constexpr int64_t kMostSteps = 10000;
  if (!node.IsAnyOf({"LSTMBlockCell", "GRUBlockCell", "BlockLSTM", "BlockLSTMV2"}) ||
      node.output().dtype() != DType::kFloat) {
    return Outcome::NoMatch();
  }
  std::vector<Value> results;
  if (node.Is("GRUBlockCell")) {
    results = AddGruStep(patch, node);
  } else if (node.Is("LSTMBlockCell")) {
    results = AddLstmStep(patch, node, node.input(0), node.input(1), node.input(2));
  } else {
    const int64_t length = node.input(1).shape().dim(0);
    const int64_t steps = node.input(0).constant() != nullptr ? node.input(0).constant()->ToInts()[0] : -1;
    if (length <= 0 || length > kMostSteps || steps < 0 || steps > length) {
      return Outcome::Decline(absl::StrFormat(
          "its number of steps is no constant up to %d; --input-shape fixes the length of a sequence", kMostSteps));
    }
    results = AddLstmSequence(patch, node, steps, length);
  }
  for (int port = 0; port < std::ssize(results); ++port) patch.Replace(node.output(port), results[port]);
  return Outcome::Rewritten();
}

}  // namespace
}  // namespace simplify

absl::StatusOr<bool> ExpandRecurrentCells(Graph& graph, PassContext& context) {
  return ApplyRule(graph, context, simplify::ExpandCell);
}

}  // namespace quantize
