#include "passes/targets/tflite/write_tflite.h"

#include <algorithm>
#include <ranges>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_split.h"
#include "passes/quantize/placement.h"
#include "passes/quantize/tflite_forms.h"
#include "passes/targets/input_ranks.h"
#include "passes/targets/refusals.h"
#include "passes/targets/tflite/integer_steps.h"
#include "rewriter/ops/ops.h"

namespace quantize {
namespace tflite {
namespace {

const OpRule* FindRule(absl::string_view op) {
  static const auto& rules = *new auto([] {
    absl::flat_hash_map<absl::string_view, OpRule> all;
    for (const std::vector<OpRule>& family : {ElementwiseRules(), MovementRules(), NetworkRules()}) {
      for (const OpRule& rule : family) {
        for (const absl::string_view name : absl::StrSplit(rule.ops, ' ')) all.emplace(name, rule);
      }
    }
    return all;
  }());
  const auto found = rules.find(op);
  return found == rules.end() ? nullptr : &found->second;
}

Types TypesWith(DType dtype) {
  if (dtype == DType::kInt8 || dtype == DType::kUint8) return kBytes;
  return dtype == DType::kFloat   ? kFloat
         : dtype == DType::kInt32 ? kInt32
         : dtype == DType::kInt64 ? kInt64
         : dtype == DType::kBool  ? kBool
                                  : kOther;
}

absl::Status CheckOperands(const Node& node, const OpRule& rule) {
  std::vector<Value> values = node.inputs();
  for (int port = 0; port < std::ssize(node.output_types()); ++port) values.push_back(node.output(port));
  const auto has_own_shape = [&](Value value) { return value.shape() != values[0].shape(); };
  const bool has_limit = rule.most_axes > 0 && (TraitsOf(node).role != QuantRole::kElementwise ||
                                                std::any_of(values.begin(), values.end(), has_own_shape));
  for (const Value value : values) {
    if (!FileType(value.dtype())) return Unsupported("it works on %s", ToString(value.dtype()));
    if (has_limit && value.shape().rank() > rule.most_axes)
      return Unsupported("it has more than %d axes", rule.most_axes);
  }
  const DType main = node.attr<DType>("T", values[0].dtype());
  return (rule.types & TypesWith(main)) != 0 ? absl::OkStatus() : Unsupported("it works on %s", ToString(main));
}

std::optional<Weights> QuantizedTable(const Node& node) {
  const std::optional<Weights> table = MatchEmbedding(node);
  return table && table->quantizer != nullptr && GridsOf(*table->quantizer).ok() &&
                 GridsOf(*table->quantizer)->front().max_code <= 255
             ? table
             : std::nullopt;
}

bool IsRoundedAsByInt8Softmax(const Node& softmax) {
  const Node* quantizer = InputQuantizer(softmax.output());
  return quantizer != nullptr && FullGridOf(*quantizer) == NudgedGrid(kTfliteSigmoidRange.min, kTfliteSigmoidRange.max);
}

class Writer {
 public:
  Writer(const Graph& graph, const WriteOptions& options, PassContext& context)
      : graph_(graph),
        options_(options),
        order_(TopologicalOrder(graph)),
        has_codes_(graph),
        is_needed_(graph),
        out_(graph, options, context) {}

  absl::StatusOr<std::string> Write() && {
    PlanIntegerSteps();
    MarkNeeded();
    TensorIds inputs, outputs;
    for (const Node* input : graph_.inputs()) inputs.push_back(AddInput(*input));
    for (const Node* node : order_) {
      if (is_needed_[*node] && !node->Is("Const") && !out_.Has(node->output())) Visit(*node);
    }
    for (const Output& output : graph_.outputs()) {
      if (output.value.constant() != nullptr && !FileType(output.value.dtype()))
        Refuse(*output.value.node, "its type has no counterpart");
    }
    RETURN_IF_ERROR(refusals_.ToStatus(Target::kTflite));
    absl::flat_hash_set<TensorId> named(inputs.begin(), inputs.end());
    for (const Output& output : graph_.outputs()) outputs.push_back(AddOutput(output, named));
    return std::move(out_).Serialize(inputs, outputs);
  }

 private:
  // Forward: the quantizers whose codes follow from other codes.
  void PlanIntegerSteps() {
    const auto has_codes = [&](Value value) { return has_codes_[*value.node]; };
    for (const Node* input : graph_.inputs()) has_codes_[*input] = InputGrid(*input).has_value();
    for (const Node* node : order_) {
      if (TfliteMovesCodes(*node)) has_codes_[*node] = has_codes(SelectedFrom(*node));
      if (node->Is("Softmax")) has_codes_[*node] = has_codes(node->input(0)) && IsRoundedAsByInt8Softmax(*node);
      if (!IsActivationQuantizer(*node)) continue;
      has_codes_[*node] = true;
      Computation computation = Describe(node->input(0));
      // A factor or clamp on codes, whatever made them.
      if (has_codes(computation.core)) {
        computation.kind = Computation::Kind::kSelection;
        computation.operands = {computation.core};
        steps_.emplace(node, std::move(computation));
        continue;
      }
      if (!HasTfliteForm(computation) ||
          !std::all_of(computation.operands.begin(), computation.operands.end(), has_codes))
        continue;
      if (computation.kind == Computation::Kind::kLayer &&
          LayerEndingAt(computation.core)->weights.quantizer == nullptr)
        continue;
      steps_.emplace(node, std::move(computation));
    }
  }

  std::vector<Value> ValuesReadBy(const Node& node) const {
    if (QuantizedTable(node)) return {node.input(1)};
    const auto step = steps_.find(&node);
    if (step == steps_.end()) return node.inputs();
    return step->second.operands;
  }

  // Backward: the nodes inside an integer step need no operator of their own.
  void MarkNeeded() {
    for (const Value output : graph_.output_values()) is_needed_[*output.node] = true;
    for (const Node* node : std::views::reverse(order_)) {
      if (!is_needed_[*node]) continue;
      for (const Value input : ValuesReadBy(*node)) is_needed_[*input.node] = true;
    }
  }

  // With integer inputs, the grid to which the graph first rounds this one.
  std::optional<Grid> InputGrid(const Node& input) const {
    const Node* quantizer = options_.integer_io ? InputQuantizer(input.output()) : nullptr;
    return quantizer != nullptr ? std::optional(FullGridOf(*quantizer)) : std::nullopt;
  }

  TensorId AddInput(const Node& input) {
    if (!FileType(input.output().dtype())) refusals_.Add(input, "it is " + ToString(input.output().dtype()));
    const std::optional<Grid> grid = InputGrid(input);

    out_.SetScope(input.name());
    const TensorId tensor = out_.AddTensor(out_.Like(input.output(), grid));
    out_.Set(input.output(), tensor).IgnoreError();
    return tensor;
  }

  // Every output needs a tensor of its own to carry its name.
  TensorId AddOutput(const Output& output, absl::flat_hash_set<TensorId>& named) {
    out_.SetScope(output.name);
    TensorId tensor = options_.integer_io ? out_.Held(output.value) : out_.Real(output.value);
    if (out_.spec(tensor).constant || !named.insert(tensor).second) {
      const Shape& shape = output.value.shape();
      const TensorId sizes =
          shape.is_static()
              ? out_.Indices(shape.dims())
              : out_.Apply(Op::SHAPE, {tensor}, {DType::kInt32, Extent::Fixed({std::max(shape.rank(), 0)})},
                           lite::CreateShapeOptions(out_.file(), lite::TensorType::INT32));
      tensor = out_.Apply(Op::RESHAPE, {tensor, sizes}, out_.Like(tensor));
    }
    out_.spec(tensor).name = output.name;
    return tensor;
  }

  void Visit(const Node& node) {
    const bool is_quantizer = IsActivationQuantizer(node);
    out_.SetScope(is_quantizer ? node.input(0).name() : node.name());
    const OpRule* rule = FindRule(node.op());
    if (rule == nullptr) {
      refusals_.AddUnknownOp(node);
      return StandIn(node);
    }
    const absl::Status status = is_quantizer ? Quantize(node) : Translate(node, *rule);
    if (!status.ok()) Refuse(node, status.message());
  }

  absl::Status Translate(const Node& node, const OpRule& rule) {
    if (const std::optional<Weights> table = QuantizedTable(node)) return LookUpEmbedding(out_, node, *table);
    const auto is_refused = [&](Value input) {
      return input.dtype() == DType::kUnknown && refused_.contains(input.node);
    };
    if (std::any_of(node.inputs().begin(), node.inputs().end(), is_refused)) {
      StandIn(node);
      return absl::OkStatus();
    }
    RETURN_IF_ERROR(CheckOperands(node, rule));
    if (rule.op == Op::SOFTMAX && has_codes_[node]) return out_.Set(node.output(), IntegerSoftmax(out_, node));
    return rule.translate(out_, node, rule.op);
  }

  absl::Status Quantize(const Node& quantizer) {
    const auto step = steps_.find(&quantizer);
    if (step == steps_.end()) return out_.Set(quantizer.output(), RoundToCodes(out_, quantizer));
    ASSIGN_OR_RETURN(const TensorId codes, ComputeCodes(out_, quantizer, step->second));
    return out_.Set(quantizer.output(), codes);
  }

  void Refuse(const Node& node, absl::string_view reason) {
    refusals_.Add(node, reason);
    StandIn(node);
  }

  // Lets the walk go on, to find the other nodes that must be refused.
  void StandIn(const Node& node) {
    refused_.insert(&node);
    const std::optional<Grid> grid = has_codes_[node] ? std::optional(Grid()) : std::nullopt;
    for (const Use& use : node.uses()) {
      const Value value = use.reader->input(use.index);
      out_.Set(value, out_.AddTensor(out_.Like(value, grid))).IgnoreError();
    }
  }

  const Graph& graph_;
  const WriteOptions& options_;
  const std::vector<const Node*> order_;
  NodeSet has_codes_;
  NodeSet is_needed_;
  absl::flat_hash_map<const Node*, Computation> steps_;
  absl::flat_hash_set<const Node*> refused_;
  Translation out_;
  Refusals refusals_;
};

}  // namespace
}  // namespace tflite

absl::StatusOr<std::string> WriteTflite(const Graph& graph, const WriteOptions& options, PassContext& context) {
  Graph ranked = graph.Clone();
  RETURN_IF_ERROR(DeduceInputRanks(ranked));
  return tflite::Writer(ranked, options, context).Write();
}

}  // namespace quantize
