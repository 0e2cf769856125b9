// A mask that is 1 with probability p, made as Floor(p + uniform) or by comparing a uniform number, is replaced by its
// mean. Together with the factor 1 / p that stands before it, on it or after it, that leaves the input as it was:
//   x / p * mask,   x * (mask / p),   x * mask / p,   Select(mask, x / p, 0)   =>   x
// Alpha dropout goes as a whole. Normal noise that meets an activation is replaced by its mean too.
#include <cmath>

#include "passes/inference/data_flow.h"
#include "passes/inference/steps.h"
#include "rewriter/graph/matcher.h"

namespace quantize::inference {
namespace {

// Stands in for a rate that is fed or chosen at run time. Any value shows whether mask and factor cancel.
constexpr double kProbeRate = 0.613;

// scale * core + offset
struct Affine {
  Value core;
  float scale = 1;
  float offset = 0;
};

bool IsOne(float value) { return std::abs(value - 1) < 2e-3F; }

bool IsUniform(const Node& node) {
  return node.IsAnyOf({"RandomUniform", "StatelessRandomUniform", "StatelessRandomUniformV2"});
}

bool IsNormal(const Node& node) {
  return IsRandom(node) && (node.op().ends_with("Normal") || node.op().ends_with("NormalV2"));
}

// A placeholder of unknown rank is data instead if a layer reads it, or dropout takes its shape.
bool IsRateKnob(const Node& node) {
  const Shape& shape = node.output().shape();
  if (!IsPlaceholder(node) || shape.has_rank())
    return node.IsAnyOf({"Placeholder", "Merge"}) && shape.num_elements() == 1;
  return std::none_of(node.uses().begin(), node.uses().end(), [](const Use& use) {
    return IsLayerOp(*use.reader) ||
           (use.reader->Is("Shape") && !use.reader->uses().empty() && IsRandom(*use.reader->uses()[0].reader));
  });
}

class DropoutRemover {
 public:
  DropoutRemover(Graph& graph, const Evaluator::Source& source)
      : graph_(graph), exact_(source), probed_([source](const Node& node) -> std::optional<Tensor> {
          if (IsRateKnob(node) && SizeOf(node.output().dtype()) > 0)
            return Filled(node.output().dtype(), {}, kProbeRate);
          return source ? source(node) : std::nullopt;
        }) {}

  int RemoveMasks() {
    const NodeSet random = ValueDescendants(graph_, NodesWhere(graph_, IsUniform));
    const std::vector<const Node*> nodes = NodesWhere(graph_, [&](const Node& node) { return random[node]; });
    int removed = 0;
    for (const Node* node : nodes) removed += RemoveAlphaDropout(*node);
    for (const Node* node : nodes) removed += RemoveSelect(*node) || RemoveProduct(*node, 0) || RemoveProduct(*node, 1);
    return removed;
  }

  int RemoveNoise() {
    const NodeSet from_data = ValueDescendants(graph_, NodesWhere(graph_, IsPlaceholder));
    int removed = 0;
    for (const Node* node : graph_.nodes()) {
      if (!node->IsAnyOf({"Add", "AddV2", "Sub", "Mul"}) || node->num_inputs() != 2 || !from_data[*node]) continue;
      for (const int side : {0, 1}) {
        const Value other = node->input(1 - side);
        const bool is_activation =
            from_data[*other.node] && other.shape().rank() != 0 && other.shape() == node->output().shape();
        const Affine noise = is_activation ? Peel(node->input(side)) : Affine();
        if (!noise.core || !IsNormal(*noise.core.node)) continue;
        if (noise.offset == (node->Is("Mul") ? 1 : 0) && (side == 1 || !node->Is("Sub"))) {
          Forward(*node, other);
        } else {
          SetOperand(*node, side, noise.offset);
        }
        ++removed;
        break;
      }
    }
    return removed;
  }

 private:
  void Forward(const Node& node, Value input) { MakeIdentity(graph_, node, input, node.attr<DType>("T")); }

  void SetOperand(const Node& node, int index, float value) {
    const Node& constant = graph_.AddConst(node.name() + "/mean", Filled(node.attr<DType>("T"), {}, value));
    graph_.SetInput(node, index, constant.output());
  }

  // The node as an affine function of its input `index`, if its other input is a scalar.
  std::optional<Affine> StepOf(const Node& node, int index) {
    const bool fits =
        node.IsAnyOf({"Mul", "Add", "AddV2", "Sub"}) || (node.IsAnyOf({"RealDiv", "Div", "DivNoNan"}) && index == 0);
    const std::optional<float> scalar =
        fits && node.num_inputs() == 2 ? probed_.FindScalar(node.input(1 - index)) : std::nullopt;
    if (!scalar) return std::nullopt;
    const Value x = node.input(index);
    if (node.Is("Sub")) return index == 0 ? Affine{x, 1, -*scalar} : Affine{x, -1, *scalar};
    if (node.IsAnyOf({"Add", "AddV2"})) return Affine{x, 1, *scalar};
    return Affine{x, node.Is("Mul") ? *scalar : 1 / *scalar, 0};
  }

  Affine Peel(Value value) {
    constexpr int kMostSteps = 6;
    Affine whole{SkipLayoutAndCasts(value)};
    for (int i = 0; i < kMostSteps; ++i) {
      std::optional<Affine> step = StepOf(*whole.core.node, 0);
      if (!step) step = StepOf(*whole.core.node, 1);
      if (!step) break;
      whole = {SkipLayoutAndCasts(step->core), whole.scale * step->scale, whole.offset + whole.scale * step->offset};
    }
    return whole;
  }

  // How often a mask is 1; nothing for a value that is no mask.
  std::optional<float> KeepRate(Value mask) {
    const Node& node = *SkipLayoutAndCasts(mask).node;
    if (!node.IsAnyOf({"Floor", "Greater", "GreaterEqual", "Less", "LessEqual"}) || node.num_inputs() == 0)
      return std::nullopt;
    const Affine uniform = Peel(node.input(0));
    if (!IsUniform(*uniform.core.node) || !IsOne(uniform.scale)) return std::nullopt;
    if (node.Is("Floor"))
      return uniform.offset > 0 && uniform.offset <= 1 ? std::optional(uniform.offset) : std::nullopt;
    const std::optional<float> bound = probed_.FindScalar(node.input(1));
    if (!bound) return std::nullopt;
    const float below = *bound - uniform.offset;
    return node.op().starts_with("Less") ? below : 1 - below;
  }

  // Replaces `node`, whose mean is gain * x, by x as it was before the factor that makes up for the gain.
  bool Cancel(const Node& node, Value x, float gain) {
    const auto cancels = [&](const std::optional<Affine>& step) {
      return step && step->offset == 0 && IsOne(gain * step->scale);
    };
    for (const int index : {0, 1}) {
      if (const std::optional<Affine> step = StepOf(*SkipIdentities(x).node, index); cancels(step)) {
        Forward(node, step->core);
        return true;
      }
    }
    if (IsOne(gain)) {
      Forward(node, x);
      return true;
    }
    for (const Use& use : std::vector(node.uses())) {
      if (!cancels(StepOf(*use.reader, use.index))) continue;
      Forward(*use.reader, node.output());
      Forward(node, x);
      return true;
    }
    return false;
  }

  bool RemoveProduct(const Node& node, int mask_side) {
    if (!node.Is("Mul") || node.num_inputs() != 2) return false;
    const Value x = node.input(1 - mask_side);
    const Affine mask = Peel(node.input(mask_side));
    const std::optional<float> keep = KeepRate(mask.core);
    // A scalar factor is still part of the mask.
    if (!keep || probed_.FindScalar(x)) return false;
    const float gain = mask.scale * *keep + mask.offset;
    if (Cancel(node, x, gain)) return true;
    // Dropout without the factor scales by the keep rate in inference. A rate that is fed would be fed as 1.
    if (HasFedRate(*mask.core.node)) {
      Forward(node, x);
    } else {
      SetOperand(node, mask_side, gain);
    }
    return true;
  }

  bool HasFedRate(const Node& mask) {
    const Node& holder = mask.Is("Floor") ? *SkipLayoutAndCasts(mask.input(0)).node : mask;
    return std::none_of(holder.inputs().begin(), holder.inputs().end(),
                        [&](Value input) { return exact_.FindScalar(input).has_value(); });
  }

  bool IsZero(Value value) {
    const Node& node = *Origin(value).node;
    if (node.Is("ZerosLike")) return true;
    const std::optional<Tensor> tensor = exact_.Find(node.Is("Fill") ? node.input(1) : value);
    const std::vector<float> elements = tensor ? tensor->ToFloats() : std::vector{1.0F};
    return std::all_of(elements.begin(), elements.end(), [](float element) { return element == 0; });
  }

  bool RemoveSelect(const Node& node) {
    if (!node.IsAnyOf({"Select", "SelectV2"}) || node.num_inputs() != 3) return false;
    const std::optional<float> rate = KeepRate(node.input(0));
    if (!rate) return false;
    return (IsZero(node.input(2)) && Cancel(node, node.input(1), *rate)) ||
           (IsZero(node.input(1)) && Cancel(node, node.input(2), 1 - *rate));
  }

  // a * (x * mask + alpha * (1 - mask)) + b
  bool RemoveAlphaDropout(const Node& node) {
    Value x;
    Value mask;
    const Pattern kept =
        m::Mul(m::Any(&x), m::Any(&mask).Where([&](Value value) { return KeepRate(value).has_value(); }));
    const Pattern dropped = m::Mul(m::Any(), m::Op({"Sub"}, {m::Any(), m::Same(&mask)}));
    const Pattern scalar = m::Any().Where([&](Value value) { return probed_.FindScalar(value).has_value(); });
    if (!m::Add(m::Mul(m::Add(kept, dropped), scalar), scalar).Matches(node)) return false;
    Forward(node, x);
    return true;
  }

  Graph& graph_;
  Evaluator exact_;
  Evaluator probed_;
};

}  // namespace

bool RemoveDropout(Graph& graph, const Evaluator::Source& source, Notes& notes) {
  if (NodesWhere(graph, IsRandom).empty()) return false;
  DropoutRemover remover(graph, source);
  const bool had_masks = remover.RemoveMasks() > 0;
  const bool had_noise = remover.RemoveNoise() > 0;
  if (had_masks) notes.push_back("Removed dropout.");
  if (had_noise) notes.push_back("Replaced random noise on activations by its mean.");
  return had_masks || had_noise;
}

}  // namespace quantize::inference
