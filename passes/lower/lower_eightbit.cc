#include "passes/lower/lower_eightbit.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "passes/lower/layer_recipes.h"
#include "passes/lower/op_recipes.h"
#include "passes/quantize/placement.h"
#include "passes/quantize/signs.h"
#include "rewriter/graph/matcher.h"
#include "rewriter/graph/traversal.h"
#include "rewriter/ops/ops.h"

namespace quantize {
namespace {

using Kind = Computation::Kind;

// Walks the graph once, recording the integer form of each value that has one. Each such value is also offered in
// float to its old readers; the patch drops the conversions that nobody reads in the end.
class Lowering {
 public:
  Lowering(const Graph& graph, PassContext& context)
      : context_(context), patch_(*graph.nodes().front()), writer_(patch_), nonnegative_(FindNonNegative(graph)) {}

  absl::Status Visit(const Node& node) {
    patch_.MoveTo(node);
    const QuantRole role = TraitsOf(node).role;
    if (role == QuantRole::kLayer) return LowerLayer(node);
    if (IsActivationQuantizer(node)) return LowerQuantizer(node);
    if (const std::optional<Weights> table = MatchEmbedding(node); table && table->quantizer != nullptr) {
      ASSIGN_OR_RETURN(const IntegerWeights integers, ToIntegers(*table, table->dims[1]));
      Record(node.output(), EmitEmbedding(writer_, node, integers));
    } else if (const Codes* operand = CodesOf(SelectedFrom(node))) {
      int port = 0;
      for (const Codes& result : EmitSelection(writer_, node, *operand)) Record(node.output(port++), result);
    } else if (const Codes* measured = CodesOf(node.input(0)); measured && node.IsAnyOf({"Shape", "Size", "Rank"})) {
      patch_.Replace(node.output(), patch_.Typed(DType::kQuint8, node.op(), {measured->value}, node.attrs()));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<bool> ApplyTo(Graph& graph) && {
    if (floats_.empty()) return false;
    RETURN_IF_ERROR(ApplyPatch(graph, std::move(patch_)));
    for (const Label& label : labels_) {
      if (label.codes.value.node->is_removed()) continue;
      graph.SetAttr(*label.codes.value.node, kScaleAttr, label.codes.grid.scale);
      graph.SetAttr(*label.codes.value.node, kSourceAttr, label.source);
    }
    return true;
  }

 private:
  struct Label {
    Codes codes;
    std::string source;
  };

  const Codes* CodesOf(Value value) const {
    const auto found = codes_.find(value);
    return found == codes_.end() ? nullptr : &found->second;
  }

  Value FloatOf(Value value) const {
    const auto found = floats_.find(value);
    return found == floats_.end() ? value : found->second;
  }

  void Record(Value value, Value real) {
    floats_[value] = real;
    patch_.Replace(value, real);
  }
  void Record(Value value, const Unscaled& unscaled) {
    unscaled_[value] = unscaled;
    Record(value, writer_.Scale(unscaled));
  }
  void Record(Value value, const Codes& codes) {
    codes_[value] = codes;
    Record(value, Unscaled{writer_.Centered(codes), {codes.grid.scale}});
  }

  absl::Status LowerLayer(const Node& node) {
    const absl::StatusOr<Layer> layer = MatchLayer(node);
    if (!layer.ok() || layer->weights.quantizer == nullptr) return absl::OkStatus();
    ASSIGN_OR_RETURN(IntegerWeights weights, ToIntegers(layer->weights, layer->output_channels()));
    if (weights.requantized) {
      context_.declined.push_back(
          {context_.current_pass, node.name(),
           "its learned weights have a zero point for each channel, so they were rounded again"});
    }
    if (const Codes* input = CodesOf(layer->input())) {
      ASSIGN_OR_RETURN(const Unscaled sum, EmitLayer(writer_, *layer, std::move(weights), *input));
      Record(layer->output(), sum);
      return absl::OkStatus();
    }
    RunTimeCodes& input = run_time_codes_[{layer->input(), TakesChannelPeaks(*layer)}];
    if (!input.peak)
      input = QuantizeAtRunTime(writer_, *layer, FloatOf(layer->input()), nonnegative_[*layer->input().node]);
    Record(layer->output(), EmitRunTimeLayer(writer_, *layer, std::move(weights), input));
    return absl::OkStatus();
  }

  absl::Status LowerQuantizer(const Node& node) {
    const Value source = node.input(0);
    patch_.MoveTo(*source.node);
    ASSIGN_OR_RETURN(const Codes codes, Compute(Describe(source), GridsOf(node)->front()));
    labels_.push_back({codes, source.name()});
    Record(node.output(), codes);
    return absl::OkStatus();
  }

  absl::StatusOr<Codes> Compute(const Computation& computation, const Grid& grid) {
    if (const Codes* same = CodesOf(computation.core); same != nullptr && same->grid == grid && computation.is_bare()) {
      return *same;
    }
    std::vector<Codes> operands;
    for (const Value operand : computation.operands) {
      if (const Codes* codes = CodesOf(operand)) operands.push_back(*codes);
    }
    const bool has_codes = operands.size() == computation.operands.size();
    if (computation.kind == Kind::kTable && has_codes) return EmitTable(writer_, computation, operands[0], grid);
    if (computation.kind == Kind::kConcat && has_codes) return EmitConcat(writer_, computation, operands, grid);
    if (computation.kind == Kind::kAdd) {
      if (has_codes) return EmitAdd(writer_, computation, operands, grid);
      const int accumulated = AccumulatedOperand(computation);
      if (accumulated >= 0 && operands.size() == 1 && unscaled_.contains(computation.operands[accumulated])) {
        return EmitResidualAdd(writer_, computation, unscaled_[computation.operands[accumulated]], operands[0], grid);
      }
    }
    const Unscaled core = has_codes ? IntegerCore(computation, operands) : UnscaledOf(computation.core);
    return writer_.Round(writer_.Scale(core, computation.gain / grid.scale), grid, computation.clamp);
  }

  Unscaled IntegerCore(const Computation& computation, const std::vector<Codes>& operands) {
    const Node& node = *computation.core.node;
    switch (computation.kind) {
      case Kind::kAffine:
        return EmitAffine(writer_, *MatchChannelAffine(computation.core), operands[0]);
      case Kind::kMul:
        return EmitMul(writer_, operands);
      case Kind::kMean:
        return EmitMean(writer_, node, operands[0]);
      case Kind::kAveragePool:
        return EmitAveragePool(writer_, node, operands[0]);
      default:
        return UnscaledOf(computation.core);
    }
  }

  // A constant factor joins the quantizer's own, or else TensorFlow's optimizer would join them and round otherwise.
  Unscaled UnscaledOf(Value value) {
    if (const auto found = unscaled_.find(value); found != unscaled_.end()) return found->second;
    Value x;
    const Tensor* factor = nullptr;
    const bool divides = m::Op({"RealDiv"}, {m::Any(&x), m::Const(&factor)}).Matches(value);
    if (!divides && !m::Mul(m::Any(&x), m::Const(&factor)).Matches(value)) return {FloatOf(value), {1}};
    Unscaled result{FloatOf(x), {}, factor->dims()};
    for (const float element : factor->floats()) result.scale.push_back(divides ? 1.0 / element : element);
    const auto inner = unscaled_.find(x);
    if (inner == unscaled_.end() || (inner->second.scale.size() > 1 && inner->second.scale_dims != result.scale_dims)) {
      return result;
    }
    result.value = inner->second.value;
    for (size_t i = 0; i < result.scale.size(); ++i)
      result.scale[i] *= inner->second.scale[i % inner->second.scale.size()];
    return result;
  }

  PassContext& context_;
  Patch patch_;
  CodeWriter writer_;
  const NodeSet nonnegative_;
  absl::flat_hash_map<Value, Value> floats_;
  absl::flat_hash_map<Value, Unscaled> unscaled_;
  absl::flat_hash_map<Value, Codes> codes_;
  absl::flat_hash_map<std::pair<Value, bool>, RunTimeCodes> run_time_codes_;
  std::vector<Label> labels_;
};

}  // namespace

absl::StatusOr<bool> LowerToEightbit(Graph& graph, PassContext& context) {
  if (graph.size() == 0) return false;
  Lowering lowering(graph, context);
  for (const Node* node : TopologicalOrder(graph)) RETURN_IF_ERROR(lowering.Visit(*node));
  return std::move(lowering).ApplyTo(graph);
}

}  // namespace quantize
