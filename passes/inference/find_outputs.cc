#include "passes/inference/find_outputs.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "passes/inference/data_flow.h"
#include "passes/inference/graph_parts.h"
#include "passes/inference/scopes.h"
#include "passes/inference/towers.h"
#include "rewriter/ops/ops.h"

namespace quantize::inference {
namespace {

bool IsSummary(const Node& node) { return node.op().contains("Summary"); }

// It runs for its effect, or only steers others.
bool GivesNoResult(const Node& node) {
  const std::string& op = node.op();
  return IsUpdate(node) || IsSummary(node) || IsVariable(node) || op.starts_with("Save") || op.starts_with("Restore") ||
         op.starts_with("Queue") || op.starts_with("Stack") || op.starts_with("Print") ||
         op.starts_with("TensorArrayWrite") ||
         node.IsAnyOf(
             {"NoOp", "Assert", "Switch", "Enter", "NextIteration", "LoopCond", "Placeholder", "ControlTrigger"});
}

bool OnlyMovesData(const Node& node) {
  return TraitsOf(node).role == QuantRole::kMovement || node.op().starts_with("TensorArray") ||
         node.IsAnyOf(
             {"Identity", "StopGradient", "Cast", "Exit", "Merge", "ConcatV2", "Pack", "Unpack", "ReverseSequence"});
}

bool IsScaledCopy(Value weights, Value original, int steps) {
  const Node& node = *SkipLayoutAndCasts(weights).node;
  if (&node == original.node) return true;
  return steps > 0 && (IsQuantizer(node) || node.Is("Mul")) &&
         std::any_of(node.inputs().begin(), node.inputs().end(),
                     [&](Value input) { return IsScaledCopy(input, original, steps - 1); });
}

// tf.contrib.quantize folds a BatchNorm into a copy of its layer, and leaves the original in the graph.
std::vector<const Node*> SupersededLayers(std::vector<const Node*> layers) {
  std::erase_if(layers, [](const Node* layer) {
    if (layer->num_inputs() != 2) return true;
    const Value weights = Origin(layer->input(1));
    const std::vector<const Node*> siblings = layer->input(0).readers();
    return std::none_of(siblings.begin(), siblings.end(), [&](const Node* sibling) {
      return sibling->Is(layer->op()) && sibling->num_inputs() == 2 && IsQuantizer(*Origin(sibling->input(1)).node) &&
             Origin(sibling->input(1)) != weights && IsScaledCopy(sibling->input(1), weights, 3);
    });
  });
  return layers;
}

class OutputFinder {
 public:
  explicit OutputFinder(const Graph& graph)
      : graph_(graph), parts_(graph), scopes_(graph), past_layers_(Descendants(graph, FinalLayers())) {}

  std::vector<Value> Find(const std::vector<const Node*>& tips) const {
    std::vector<Value> outputs;
    for (const Node* tip : tips) AddResultsOf(*tip, outputs);
    const NodeSet superseded = Descendants(graph_, SupersededLayers(parts_.layers));
    Prefer(outputs, [&](Value value) { return !superseded[*value.node]; });
    if (!parts_.trains) {
      if (parts_.has_variables) Prefer(outputs, [&](Value value) { return parts_.learned[*value.node]; });
      Prefer(outputs, [&](Value value) { return parts_.from_data[*value.node]; });
      if (parts_.has_variables) Prefer(outputs, [&](Value value) { return !IsUnusedState(*value.node); });
      return outputs;
    }
    std::erase_if(outputs, [&](Value value) {
      return !IsPrediction(value) || IsUnusedState(*value.node) || superseded[*value.node];
    });
    AddSummarizedPredictions(outputs);
    AddJudgedValues(outputs);
    return outputs;
  }

  // Keeps the values that pass the test, if any does.
  static void Prefer(std::vector<Value>& values, absl::FunctionRef<bool(Value)> test) {
    if (std::any_of(values.begin(), values.end(), test))
      std::erase_if(values, [&](Value value) { return !test(value); });
  }

  bool trains() const { return parts_.trains; }

 private:
  void AddResultsOf(const Node& tip, std::vector<Value>& outputs) const {
    if (tip.is_removed() || GivesNoResult(tip) || scopes_.Of(tip).depth > 0) return;
    const bool has_side_outputs = IsFusedBatchNorm(tip) || tip.Is("Merge");
    for (int port = 0; port < (has_side_outputs ? 1 : std::max<int>(1, tip.output_types().size())); ++port) {
      const DType dtype = tip.output(port).dtype();
      if (dtype != DType::kResource && dtype != DType::kVariant) outputs.push_back(tip.output(port));
    }
  }

  bool IsPrediction(Value value) const {
    return parts_.learned[*value.node] && !parts_.spent[*value.node] && scopes_.Of(value).depth == 0;
  }

  // What a library computed beside the value that the model uses, such as the other results of a recurrent layer.
  bool IsUnusedState(const Node& node) const {
    return !past_layers_[node] && OnlyMovesData(node) && !node.Is("Identity");
  }

  std::vector<const Node*> FinalLayers() const {
    std::vector<const Node*> layers = parts_.layers;
    std::erase_if(layers, [&](const Node* layer) { return parts_.feeds_layer[*layer]; });
    return layers;
  }

  static void AddOnce(std::vector<Value>& values, Value value) {
    if (!std::ranges::contains(values, value)) values.push_back(value);
  }

  // Probabilities that only a summary reads would otherwise be a tip.
  void AddSummarizedPredictions(std::vector<Value>& outputs) const {
    for (const Node* summary : NodesWhere(graph_, IsSummary)) {
      const Value value = summary->input(1);
      if (!value || !IsPrediction(value) || parts_.feeds_layer[*value.node]) continue;
      if (SkipLayoutAndCasts(value).node->IsAnyOf({"Softmax", "Sigmoid"})) AddOnce(outputs, value);
    }
  }

  // The input that a loss or metric has only prepared for its own use by passing it through `node`; else null.
  Value Unprepared(const Node& node, const Node& loss) const {
    const auto learned = std::find_if(node.inputs().begin(), node.inputs().end(),
                                      [&](Value input) { return parts_.learned[*input.node]; });
    if (learned == node.inputs().end()) return {};
    const Value other = node.input(learned == node.inputs().begin() ? 1 : 0);
    const bool with_scalar = other && other.shape().rank() == 0;
    const bool is_class =
        IsInteger(node.output().dtype()) || node.output().dtype() == DType::kBool || node.op().ends_with("Decoder");
    const bool decides =
        is_class || node.IsAnyOf({"TopKV2", "Round", "Select", "SelectV2", "Cast", "Neg", "LogSoftmax", "Switch"});
    const bool guards_log =
        loss.IsAnyOf({"Log", "Log1p", "Pow"}) &&
        (node.IsAnyOf({"Exp", "Abs", "RealDiv"}) ||
         (with_scalar && node.IsAnyOf({"Add", "AddV2", "Sub", "Minimum", "Maximum", "ClipByValue"})));
    const bool compares_with_input =
        node.Is("Sub") && other && parts_.from_data[*other.node] && loss.IsAnyOf({"Square", "Abs", "Pow", "L2Loss"});
    const bool flattens_for_loss = node.Is("Reshape") && IsCrossEntropy(loss) && loss.num_inputs() == 2 &&
                                   loss.input(1).node->Is("Reshape") && node.input(1).constant() == nullptr;
    return decides || guards_log || compares_with_input || flattens_for_loss ? *learned : Value();
  }

  std::vector<Value> LossOperands() const {
    std::vector<Value> operands;
    absl::flat_hash_set<Value> seen;
    std::vector<const Node*> losses = NodesWhere(graph_, [&](const Node& node) { return parts_.judges[node]; });
    if (losses.empty())
      losses = NodesWhere(graph_, [&](const Node& node) { return parts_.spent[node] && !parts_.backward[node]; });
    std::erase_if(losses, [](const Node* loss) { return IsSummary(*loss); });
    for (const Node* loss : losses) {
      for (Value value : loss->inputs()) {
        if (!parts_.learned[*value.node] || parts_.spent[*value.node]) continue;
        while (const Value before = Unprepared(*SkipIdentities(value).node, *loss)) value = before;
        if (IsPrediction(value) && seen.insert(value).second) operands.push_back(value);
      }
    }
    Prefer(operands, [&](Value value) { return !parts_.feeds_layer[*value.node]; });
    Prefer(operands, [&](Value value) { return past_layers_[*value.node]; });
    return operands;
  }

  bool IsOneOfSeveralSlices(const Node& node) const {
    const auto is_slice = [&](const Node* reader) {
      return reader->IsAnyOf({"StridedSlice", "Slice"}) && IsPrediction(reader->output());
    };
    if (node.IsAnyOf({"Split", "SplitV", "Unpack"})) return IsPrediction(node.output());
    const std::vector<const Node*> siblings = is_slice(&node) ? node.input(0).readers() : std::vector<const Node*>();
    return std::count_if(siblings.begin(), siblings.end(), is_slice) > 1;
  }

  // The loss of a detector or a triplet takes the prediction apart, and none of the pieces is it.
  void ReplacePiecesByWhole(std::vector<Value>& operands) const {
    NodeMap<Value> whole(graph_);
    for (const Node* node : AncestorsInOrder(graph_, NodesOf(operands))) {
      for (const Value input : node->inputs()) {
        if (!whole[*node]) whole[*node] = whole[*input.node];
      }
      if (whole[*node] || !past_layers_[*node] || !IsOneOfSeveralSlices(*node)) continue;
      const Value sliced = node->input(node->Is("Split") ? 1 : 0);
      whole[*node] = sliced && sliced.node->Is("Reshape") ? sliced.node->input(0) : sliced;
    }
    for (Value& operand : operands) {
      if (whole[*operand.node]) operand = whole[*operand.node];
    }
  }

  void AddJudgedValues(std::vector<Value>& outputs) const {
    std::vector<Value> operands = LossOperands();
    ReplacePiecesByWhole(operands);
    const NodeSet before_outputs = Ancestors(graph_, NodesOf(outputs));
    const absl::flat_hash_set<Value> is_operand(operands.begin(), operands.end());
    std::vector<const Node*> judged;
    for (const Value operand : operands) {
      // A reshaped copy of a value that is there already adds nothing.
      Value original = operand;
      const auto is_known = [&](Value value) {
        return before_outputs[*value.node] || (value != operand && is_operand.contains(value));
      };
      while (!is_known(original) && original.node->IsAnyOf({"Identity", "Reshape", "Squeeze"}) &&
             original.node->num_inputs() > 0) {
        original = original.node->input(0);
      }
      AddOnce(outputs, is_known(original) ? original : operand);
      judged.push_back((is_known(original) ? original : operand).node);
    }
    // What was trained comes before a head that was not.
    const NodeSet trained = Descendants(graph_, judged);
    std::stable_partition(outputs.begin(), outputs.end(), [&](Value value) { return trained[*value.node]; });
  }

  const Graph& graph_;
  GraphParts parts_;
  Scopes scopes_;
  NodeSet past_layers_;
};

}  // namespace

std::vector<const Node*> FindTips(const Graph& graph) {
  return NodesWhere(graph, [](const Node& node) { return node.uses().empty() && node.control_outputs().empty(); });
}

std::vector<Value> FindOutputs(Graph& graph, const std::vector<const Node*>& tips, const NodeSet& pipeline) {
  OutputFinder finder(graph);
  std::vector<Value> outputs = finder.Find(tips);
  if (!graph.inputs().empty()) {
    NodeSet given(graph);
    for (const Node* input : graph.inputs()) given[*input] = true;
    const NodeSet reads_given = Descendants(graph, graph.inputs());
    const NodeSet needs_more =
        Descendants(graph, NodesWhere(graph, [&](const Node& node) { return IsPlaceholder(node) && !given[node]; }));
    OutputFinder::Prefer(outputs, [&](Value value) { return reads_given[*value.node]; });
    OutputFinder::Prefer(outputs, [&](Value value) { return !needs_more[*value.node]; });
  }
  if (finder.trains()) KeepOneTower(graph, pipeline, outputs);
  return outputs;
}

}  // namespace quantize::inference
