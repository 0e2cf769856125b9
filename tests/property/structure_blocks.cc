#include "tests/property/builder.h"

namespace quantize::property {
namespace {

Value Decorated(Builder& b, Value x) {
  for (int64_t steps = b.Int(0, 2); steps > 0; --steps) x = AnyOf(PointwiseBlocks(), b, x);
  return x;
}

// Keeps the shape.
Value Branch(Builder& b, Value x) { return Decorated(b, b.OneIn(4) ? x : Project(b, x, b.Channels(x))); }

Value Residual(Builder& b, Value x) {
  std::vector<Value> inputs = {x, Branch(b, x)};
  if (b.OneIn(3)) inputs[0] = Branch(b, x);
  if (b.OneIn(2)) std::swap(inputs[0], inputs[1]);
  return b.Op(b.Pick({"Add", "AddV2", "AddV2", "AddN", "Sub", "Mul", "Maximum"}), inputs);
}

// Broadcasts if the shapes allow it.
Value Skip(Builder& b, Value x) {
  const Value other = b.Pick(b.earlier);
  return b.Op(b.Pick({"AddV2", "Mul"}), {x, other});
}

Value Concatenation(Builder& b, Value x) {
  const bool joins_channels = !b.OneIn(4);
  std::vector<Value> inputs;
  for (int64_t parts = b.Int(2, 3); parts > 0; --parts) {
    inputs.push_back(joins_channels && !b.OneIn(4) ? Decorated(b, Project(b, x, b.Int(1, 4))) : Branch(b, x));
  }
  inputs.push_back(b.Index(joins_channels ? b.ChannelAxis(x) : b.Int(-x.shape().rank(), -1)));
  return b.Op("ConcatV2", inputs);
}

Value SqueezeAndExcite(Builder& b, Value x) {
  const Value mean = b.Op("Mean", {x, b.Indices(b.channels_first ? Ints{2, 3} : Ints{1, 2})}, {{"keep_dims", true}});
  return b.Op("Mul", {x, b.Op("Sigmoid", {Project(b, mean, b.Channels(x))})});
}

Value Attention(Builder& b, Value x) {
  if (x.shape().rank() < 3) return {};
  const Value scores = b.Op("BatchMatMulV2", {Branch(b, x), x}, {{"adj_y", true}});
  return b.Op("BatchMatMulV2", {b.Op("Softmax", {scores}), Branch(b, x)});
}

Value Twins(Builder& b, Value x) {
  if (x.node->num_inputs() == 0 || x.node->IsAnyOf({"Merge", "Exit"})) return {};
  return b.Op("Add", {x, b.Op(x.node->op(), x.node->inputs(), x.node->attrs())});
}

Value AfterControlEdge(Builder& b, Value x) {
  const Node* source = b.Pick(b.earlier).node;
  if (b.OneIn(2)) {
    const Node* group = b.Op("NoOp", {}).node;
    b.graph.AddControlEdge(*source, *group);
    source = group;
  }
  const Value y = AnyOf(b.OneIn(2) ? LayerBlocks() : PointwiseBlocks(), b, x);
  if (!y) return {};
  const Node* last_input = y.node->inputs().back().node;
  // An Exit node lies inside its loop, where no edge from outside may lead.
  if (last_input->Is("Exit") && last_input->id() > source->id()) return {};
  b.graph.AddControlEdge(*source, last_input->id() > source->id() && b.OneIn(2) ? *last_input : *y.node);
  return y;
}

// As tf.cond spells it. The flag is an input, or else a constant.
Value Conditional(Builder& b, Value x) {
  const Value flag = b.flag && !b.OneIn(4) ? b.flag : b.Const(Tensor::Scalar(b.OneIn(2)));
  const Value pivots = b.Op("Switch", {flag, flag}), data = b.Op("Switch", {x, flag});
  std::vector<Value> results;
  for (int side = 0; side < 2; ++side) {
    b.pivot = b.Op("Identity", {pivots.node->output(side)}).node;
    results.push_back(Branch(b, data.node->output(side)));
  }
  b.pivot = nullptr;
  return b.Op("Merge", results);
}

// As tf.while_loop spells it.
Value Loop(Builder& b, Value x) {
  const std::string frame = absl::StrCat("loop", b.graph.id_limit());
  std::vector<Value> merges;
  for (const Value start : {b.Index(0), x}) {
    const Value entered = b.Op("Enter", {start}, {{"frame_name", frame}});
    merges.push_back(b.Op("Merge", {entered, entered}));
  }
  b.frame = frame;
  const Value goes_on = b.Op("LoopCond", {b.Op("Less", {merges[0], b.Index(b.Int(0, 3))})});
  const Value counter = b.Op("Switch", {merges[0], goes_on}), state = b.Op("Switch", {merges[1], goes_on});
  const Value count = b.Op("Identity", {counter.node->output(1)});
  b.pivot = count.node;
  const Value next_count = b.Op("NextIteration", {b.Op("Add", {count, b.Index(1)})});
  const Value next_state = b.Op("NextIteration", {Branch(b, b.Op("Identity", {state.node->output(1)}))});
  b.pivot = nullptr;
  b.frame.clear();
  if (!next_state) return {};
  b.graph.SetInput(*merges[0].node, 1, next_count);
  b.graph.SetInput(*merges[1].node, 1, next_state);
  return b.Op("Exit", {state});
}

}  // namespace

std::span<const Block> StructureBlocks() {
  static constexpr Block kBlocks[] = {Residual,         Residual,         Residual,  Skip,  Concatenation,
                                      Concatenation,    SqueezeAndExcite, Attention, Twins, AfterControlEdge,
                                      AfterControlEdge, Conditional,      Loop};
  return kBlocks;
}

}  // namespace quantize::property
