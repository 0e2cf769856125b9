#include "passes/qat/training_graph.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "passes/inference/data_flow.h"
#include "rewriter/ops/ops.h"

namespace quantize::qat {
namespace {

using inference::IsVariable;

bool IsCopy(const Node& node) { return node.IsAnyOf({"Identity", "ReadVariableOp", "Snapshot"}); }

// An op that only a backward pass holds.
bool IsGradient(const Node& node) {
  return absl::StrContains(node.op(), "BackpropFilter") || node.op().ends_with("Grad") ||
         node.Is("BroadcastGradientArgs");
}

}  // namespace

const Node* VariableBehind(Value value) {
  constexpr int kLongestChain = 64;
  for (int i = 0; value && i < kLongestChain; ++i, value = value.node->input(0)) {
    if (IsVariable(*value.node)) return value.node;
    if (!IsCopy(*value.node) && !value.node->IsAnyOf({"Switch", "RefSwitch", "Enter", "RefEnter"})) break;
  }
  return nullptr;
}

std::vector<const Node*> ReadersOfVariable(const Node& variable) {
  std::vector<const Node*> readers;
  for (std::vector<const Node*> copies = {&variable}; !copies.empty();) {
    const Node* copy = copies.back();
    copies.pop_back();
    for (const Use& use : copy->uses()) (IsCopy(*use.reader) ? copies : readers).push_back(use.reader);
  }
  return readers;
}

// TensorFlow creates it along with the variable, before any other.
const Node* InitializerOf(const Node& variable) {
  const Node* first = nullptr;
  for (const Use& use : variable.uses()) {
    const bool assigns = use.index == 0 && use.reader->IsAnyOf({"Assign", "AssignVariableOp"});
    if (assigns && (first == nullptr || use.reader->id() < first->id())) first = use.reader;
  }
  return first;
}

// Optimizers use Apply ops. One written by hand assigns to weights, or collects gradients in variables of its own.
std::vector<const Node*> FindOptimizerWrites(const Graph& graph, const std::vector<const Node*>& layers) {
  const NodeSet after_gradient = Descendants(graph, inference::NodesWhere(graph, IsGradient));
  const NodeSet after_layer = Descendants(graph, layers);
  NodeSet is_weight(graph);
  for (const Node* layer : layers) {
    if (const Node* variable = VariableBehind(layer->input(1))) is_weight[*variable] = true;
  }
  return inference::NodesWhere(graph, [&](const Node& node) {
    if (absl::StrContains(node.op(), "Apply")) return after_layer[node];
    if (!inference::IsUpdate(node)) return false;
    const Node* target = VariableBehind(node.input(0));
    return after_gradient[node] || (after_layer[node] && target != nullptr && is_weight[*target]);
  });
}

std::vector<TrainStep> FindTrainSteps(const Graph& graph, const std::vector<const Node*>& layers) {
  std::vector<TrainStep> steps;
  NodeSet is_anchor(graph);
  for (const Node* write : FindOptimizerWrites(graph, layers)) {
    // The writes of one optimizer are grouped by a NoOp. Steps that are alike do no harm: an update runs only once.
    const std::vector<const Node*>& waiters = write->control_outputs();
    const auto group = std::find_if(waiters.begin(), waiters.end(), [](const Node* node) { return node->Is("NoOp"); });
    const Node* anchor = group != waiters.end() ? *group : write;
    if (!std::exchange(is_anchor[*anchor], true)) steps.push_back({anchor, inference::Ancestors(graph, {anchor})});
  }
  return steps;
}

NodeSet RunnableWith(const Graph& graph, const TrainStep& step) {
  NodeSet runnable(graph);
  for (const Node* node : TopologicalOrder(graph)) {
    const auto is_runnable = [&](const Node* input) { return runnable[*input] && input != step.anchor; };
    const std::vector<const Node*> inputs = NodesOf(node->inputs());
    const bool is_pure = IsVariable(*node) || IsCopy(*node) || inference::IsRandom(*node) ||
                         (!TraitsOf(*node).stateful && !node->Is("Placeholder"));
    runnable[*node] =
        step.runs[*node] || (is_pure && std::all_of(inputs.begin(), inputs.end(), is_runnable) &&
                             std::all_of(node->control_inputs().begin(), node->control_inputs().end(), is_runnable));
  }
  return runnable;
}

}  // namespace quantize::qat
