#include "passes/report/steps.h"

#include <algorithm>
#include <ranges>

#include "absl/container/flat_hash_map.h"
#include "passes/quantize/on_grid.h"
#include "rewriter/ops/ops.h"

namespace quantize {
namespace {

const Node* QuantizerOf(Value value) {
  for (const Use& use : value.node->uses()) {
    if (use.reader->input(0) == value && IsActivationQuantizer(*use.reader)) return use.reader;
  }
  return nullptr;
}

bool ReadsOnlyCodes(const Computation& computation) {
  const int accumulated = computation.kind == Computation::Kind::kAdd ? AccumulatedOperand(computation) : -1;
  for (int i = 0; i < std::ssize(computation.operands); ++i) {
    if (i != accumulated && !IsOnGrid(computation.operands[i])) return false;
  }
  return true;
}

class StepFinder {
 public:
  StepFinder(const Graph& graph, const Graph& fake_quant, const Report& summary)
      : graph_(graph), fake_quant_(fake_quant), listed_(graph), is_layer_(graph), is_taken_(graph) {
    // The summary of the float target lists no layers.
    for (const Node* node : graph.nodes()) is_layer_[*node] = TraitsOf(*node).role == QuantRole::kLayer;
    for (const std::vector<NodeReport>* list : {&summary.float_ops, &summary.layers}) {
      for (const NodeReport& entry : *list) {
        const Node* node = graph.Find(entry.name);
        if (node == nullptr) continue;
        listed_[*node] = &entry;
        if (list == &summary.layers) is_layer_[*node] = true;
      }
    }
  }

  std::vector<ReportStep> Find() && {
    const NodeSet carries_data = Descendants(
        graph_, graph_.inputs(), [](const Node& reader) { return TraitsOf(reader).role == QuantRole::kShapeOnly; });
    const std::vector<const Node*> order = TopologicalOrder(graph_);
    for (const Node* next : std::views::reverse(order)) {
      const Node& node = *next;
      if (is_taken_[node] || !(carries_data[node] || is_layer_[node]) || IsActivationQuantizer(node)) continue;
      for (int port = static_cast<int>(node.output_types().size()) - 1; port > 0; --port) {
        if (QuantizerOf(Twin(node.output(port))) != nullptr) AddStep(node.output(port), {&node});
      }
      AddStep(node.output(), GroupEndingAt(node));
    }
    std::reverse(steps_.begin(), steps_.end());
    Link();
    ExplainFloatSteps();
    return std::move(steps_);
  }

 private:
  Value Twin(Value value) const { return fake_quant_.Find(value.node->name())->output(value.port); }

  std::vector<const Node*> GroupEndingAt(const Node& last) const {
    std::vector<const Node*> nodes = Describe(last.output()).nodes;
    const auto stays_inside = [&](const Use& use) { return std::count(nodes.begin(), nodes.end(), use.reader) > 0; };
    const auto is_hidden = [&](const Node* node) {
      return node == &last || (!node->is_graph_output() && QuantizerOf(Twin(node->output())) == nullptr &&
                               std::all_of(node->uses().begin(), node->uses().end(), stays_inside));
    };
    if (nodes.empty() || !std::all_of(nodes.begin(), nodes.end(), is_hidden)) return {&last};
    return nodes;
  }

  void AddStep(Value value, std::vector<const Node*> nodes) {
    ReportStep step{.name = value.name(), .nodes = std::move(nodes), .value = value, .unrounded = Twin(value)};
    // Bias correction gives a bias to a layer that had none.
    const Node* reader = step.unrounded.sole_reader();
    if (reader != nullptr && reader->Is("BiasAdd") && graph_.Find(reader->name()) == nullptr) {
      step.unrounded = reader->output();
    }
    step.result = step.unrounded;
    if (const Node* quantizer = QuantizerOf(step.unrounded)) {
      step.result = quantizer->output();
      step.grid = GridsOf(*quantizer)->front();
      step.learned_quantizer = graph_.Find(quantizer->name());
    }
    const Node& first = *step.nodes.front();
    step.has_rounded_weights = RoundedWeightsInput(*Twin(first.output()).node).has_value();
    step.is_layer = is_layer_[first];
    if (step.is_layer) step.name = first.name();
    for (const Node* node : step.nodes) is_taken_[*node] = true;
    SetPrecision(step);
    steps_.push_back(std::move(step));
  }

  void SetPrecision(ReportStep& step) const {
    for (const Node* node : step.nodes) {
      if (listed_[*node] == nullptr) continue;
      step.precision = listed_[*node]->precision;
      step.reason = listed_[*node]->reason;
      return;
    }
    const Node& first = *step.nodes.front();
    if (first.inputs().empty() || TraitsOf(first).control_flow || !IsFloating(step.value.dtype())) return;
    const Computation computation = Describe(step.unrounded);
    const bool gives_codes = computation.kind == Computation::Kind::kSelection ||
                             (computation.kind != Computation::Kind::kFloat && step.grid);
    const bool is_integer = step.has_rounded_weights || (gives_codes && ReadsOnlyCodes(computation));
    step.precision = is_integer ? NodeReport::Precision::kInteger : NodeReport::Precision::kFloat;
  }

  void Link() {
    absl::flat_hash_map<Value, int> index;
    for (int i = 0; i < std::ssize(steps_); ++i) index[steps_[i].value] = i;
    for (ReportStep& step : steps_) {
      for (const Node* node : step.nodes) {
        for (Value input : node->inputs()) {
          while (IsActivationQuantizer(*input.node)) input = input.node->input(0);
          const auto found = index.find(index.contains(input) ? input : input.node->output());
          if (found != index.end()) step.inputs.push_back(found->second);
        }
      }
      std::sort(step.inputs.begin(), step.inputs.end());
      step.inputs.erase(std::unique(step.inputs.begin(), step.inputs.end()), step.inputs.end());
    }
  }

  // Placement gives reasons only for what it would have liked to quantize.
  void ExplainFloatSteps() {
    std::vector<const Node*> layers;
    for (const ReportStep& step : steps_) {
      if (step.is_layer && step.has_rounded_weights) layers.push_back(step.nodes.front());
    }
    const NodeSet after = Descendants(graph_, layers);
    NodeSet before(graph_);
    for (const Node* node : AncestorsInOrder(graph_, layers)) before[*node] = true;
    for (ReportStep& step : steps_) {
      if (step.precision != NodeReport::Precision::kFloat || !step.reason.empty()) continue;
      const Node& node = *step.value.node;
      step.reason = layers.empty()  ? "no layer is quantized"
                    : !after[node]  ? "no integer layer comes before it, so integers would only add error"
                    : !before[node] ? "no integer layer comes after it, so integers would only add error"
                                    : "it has no fixed range";
    }
  }

  const Graph& graph_;
  const Graph& fake_quant_;
  NodeMap<const NodeReport*> listed_;
  NodeSet is_layer_;
  NodeSet is_taken_;
  std::vector<ReportStep> steps_;
};

}  // namespace

std::vector<ReportStep> FindSteps(const Graph& graph, const Graph& fake_quant, const Report& summary) {
  return StepFinder(graph, fake_quant, summary).Find();
}

std::optional<int> RoundedWeightsInput(const Node& node) {
  if (const std::optional<Weights> table = MatchEmbedding(node); table && table->quantizer != nullptr) return 0;
  if (TraitsOf(node).role != QuantRole::kLayer) return std::nullopt;
  const absl::StatusOr<Layer> layer = MatchLayer(node);
  return layer.ok() && layer->weights.quantizer != nullptr ? std::optional(1) : std::nullopt;
}

}  // namespace quantize
