#include "rewriter/ops/arithmetic.h"
#include "rewriter/ops/gemm.h"
#include "rewriter/ops/registry.h"

namespace quantize::ops {
namespace {

Tensor Logistic(const Tensor& x) {
  return Map<float>(x, [](float value) { return Sigmoid(value); });
}

Tensor Tanh(const Tensor& x) {
  return Map<float>(x, [](float value) { return std::tanh(value); });
}

// [x, state] * weights + bias
Tensor Project(const Tensor& x, const Tensor& state, const Tensor& weights, const Tensor& bias) {
  return Add(MatrixProduct(Concat(std::array{x, state}, 1), weights), bias);
}

// Checks that weights and a bias map `features` and `units` to `gates` times the units.
absl::Status CheckProjection(const Call& call, int weights, int bias, int64_t features, int64_t units, int gates) {
  RETURN_IF_ERROR(SameShape(call.shape(weights), {Plus(features, units), Times(units, gates)}).status());
  return SameShape(call.shape(bias), {Times(units, gates)}).status();
}

// The inputs from `first` on are x, the cell state, the output, the weights, three peephole vectors and the bias.
class Lstm {
 public:
  enum Port { kInputGate, kCell, kForgetGate, kOutputGate, kCandidate, kSquashedCell, kOutput, kPorts };

  Lstm(const Call& call, int first) : call_(call), first_(first), is_v2_(call.node().Is("BlockLSTMV2")) {}

  // [batch, units]
  absl::StatusOr<Shape> StateShape() const {
    ASSIGN_OR_RETURN(Shape state, SameShape(call_.shape(first_ + 1), call_.shape(first_ + 2)));
    ASSIGN_OR_RETURN(state, SameShape(state, {call_.dim(first_, -2), call_.dim(first_ + 4, 0)}));
    for (const int i : {5, 6}) RETURN_IF_ERROR(SameSize(call_.dim(first_ + i, 0), state.dim(1)).status());
    RETURN_IF_ERROR(CheckProjection(call_, first_ + 3, first_ + 7, call_.dim(first_, -1), state.dim(1), 4));
    return state;
  }

  // One tensor for each port.
  std::vector<Tensor> Step(const Tensor& x, const Tensor& cell, const Tensor& output) const {
    const int64_t units = cell.dim(1);
    const Tensor gates = Project(x, output, call_.floats(first_ + 3), call_.floats(first_ + 7));
    const auto gate = [&](int position) { return SliceAxis(gates, 1, position * units, units); };
    const auto peep = [&](const Tensor& sum, const Tensor& state, int vector) {
      return Logistic(call_.attr<bool>("use_peephole") ? Add(sum, Multiply(state, call_.floats(first_ + 4 + vector)))
                                                       : sum);
    };
    const Tensor forget_bias = Tensor::Scalar(call_.attr<float>("forget_bias", is_v2_ ? 0 : 1));
    const auto clip = call_.attr<float>("cell_clip", is_v2_ ? 0 : 3);
    std::vector<Tensor> out(kPorts);
    out[kInputGate] = peep(gate(0), cell, 0);
    out[kCandidate] = Tanh(gate(is_v2_ ? 2 : 1));
    out[kForgetGate] = peep(Add(gate(is_v2_ ? 1 : 2), forget_bias), cell, 1);
    out[kCell] = Add(Multiply(out[kInputGate], out[kCandidate]), Multiply(out[kForgetGate], cell));
    if (clip > 0) out[kCell] = Map<float>(out[kCell], [=](float value) { return std::clamp(value, -clip, clip); });
    out[kOutputGate] = peep(gate(3), out[kCell], 2);
    out[kSquashedCell] = Tanh(out[kCell]);
    out[kOutput] = Multiply(out[kOutputGate], out[kSquashedCell]);
    return out;
  }

 private:
  const Call& call_;
  int first_;
  bool is_v2_;
};

absl::Status LstmCell(Call& call) {
  const Lstm lstm(call, 0);
  ASSIGN_OR_RETURN(const Shape state, lstm.StateShape());
  return call.YieldAll(std::vector<TensorType>(Lstm::kPorts, {call.dtype(0), state}),
                       [&] { return lstm.Step(call.floats(0), call.floats(1), call.floats(2)); });
}

// Input 0 is the number of steps to take; later ones give zeros.
absl::Status LstmSequence(Call& call) {
  const Lstm lstm(call, 1);
  ASSIGN_OR_RETURN(const Shape state, lstm.StateShape());
  const Shape shape = Concatenate({call.dim(1, 0)}, state);
  return call.YieldAll(std::vector<TensorType>(Lstm::kPorts, {call.dtype(1), shape}), [&]() -> Results {
    const int64_t steps = *call.integer(0);
    REQUIRE(steps >= 0 && steps <= shape.dim(0), "it cannot take %d of %d steps", steps, shape.dim(0));
    std::vector<Tensor> all, last(Lstm::kPorts);
    for (int port = 0; port < Lstm::kPorts; ++port) all.emplace_back(DType::kFloat, shape.dims());
    last[Lstm::kCell] = call.floats(2);
    last[Lstm::kOutput] = call.floats(3);
    const Tensor x = call.floats(1);
    for (int64_t step = 0; step < steps; ++step) {
      last = lstm.Step(x.Rows(step, 1).Reshaped(AxesOf(x.dims(), 1)), last[Lstm::kCell], last[Lstm::kOutput]);
      for (int port = 0; port < Lstm::kPorts; ++port) {
        CopyElements(last[port], 0, all[port], step * state.num_elements(), state.num_elements());
      }
    }
    return all;
  });
}

// The inputs are x, the state, the weights of the gates and of the candidate, and their biases. The outputs are the
// reset gate, the update gate, the candidate and the new state.
absl::Status GruCell(Call& call) {
  ASSIGN_OR_RETURN(const Shape shape, SameShape(call.shape(1), {call.dim(0, 0), call.dim(5, 0)}));
  const int64_t units = shape.dim(1);
  RETURN_IF_ERROR(CheckProjection(call, 2, 4, call.dim(0, 1), units, 2));
  RETURN_IF_ERROR(CheckProjection(call, 3, 5, call.dim(0, 1), units, 1));
  return call.YieldAll(std::vector<TensorType>(4, {call.dtype(0), shape}), [&] {
    const Tensor x = call.floats(0), state = call.floats(1);
    const Tensor gates = Logistic(Project(x, state, call.floats(2), call.floats(4)));
    const Tensor reset = SliceAxis(gates, 1, 0, units), update = SliceAxis(gates, 1, units, units);
    const Tensor candidate = Tanh(Project(x, Multiply(state, reset), call.floats(3), call.floats(5)));
    return std::vector{reset, update, candidate, Add(Multiply(update, Subtract(state, candidate)), candidate)};
  });
}

}  // namespace

OpTable RecurrentOps() {
  return {
      {"LSTMBlockCell", "real:2 real:2 real:2 real:2 real:1 real:1 real:1 real:1", LstmCell},
      {"BlockLSTM BlockLSTMV2", "index:0 real:3 real:2 real:2 real:2 real:1 real:1 real:1 real:1", LstmSequence},
      {"GRUBlockCell", "real:2 real:2 real:2 real:2 real:1 real:1", GruCell},
  };
}

}  // namespace quantize::ops
