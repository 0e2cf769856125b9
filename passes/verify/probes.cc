#include "passes/verify/probes.h"

#include <map>
#include <ranges>

#include "passes/samples/runnable.h"
#include "rewriter/ops/ops.h"

namespace quantize {
namespace {

// The slightest change of their input reorders or resizes their result.
bool Ranks(const Node& node) {
  return node.op().contains("NonMaxSuppression") || node.IsAnyOf({"TopK", "TopKV2", "Where"});
}

void AddFinalSteps(const Output& output, std::vector<Probe>& probes) {
  for (const Node* node = output.value.node;; node = node->input(0).node) {
    const bool rounds = node->Is("Cast") && IsFloating(node->input(0).dtype()) && !IsFloating(node->output().dtype());
    if (rounds || node->IsAnyOf({"Softmax", "LogSoftmax", "Sigmoid", "ArgMax", "ArgMin", "Greater", "GreaterEqual"})) {
      probes.back().is_squashed = true;
      probes.push_back({absl::StrCat(output.name, " before ", node->op()), node->input(0)});
    } else if (!node->IsAnyOf({"Identity", "StopGradient", "Reshape", "Squeeze", "ExpandDims", "Cast"})) {
      return;
    }
  }
}

}  // namespace

std::vector<Probe> FindProbes(const Graph& graph) {
  const NodeSet runnable = FindRunnable(graph);
  const std::vector<const Node*> order = AncestorsInOrder(graph, NodesOf(graph.output_values()));
  std::vector<const Node*> products;
  for (const Node* node : order) {
    if (TraitsOf(*node).role == QuantRole::kLayer || node->IsAnyOf({"QuantizedConv2D", "QuantizedMatMul"}))
      products.push_back(node);
  }
  const NodeSet inexact = Descendants(graph, products);

  // Class numbers that become floats again are no more comparable than before.
  NodeSet feeds_float(graph);
  for (const Node* node : std::views::reverse(order)) {
    if (!feeds_float[*node] && !IsFloating(node->output().dtype())) continue;
    for (const Value input : node->inputs()) feeds_float[*input.node] = true;
  }

  std::vector<Probe> inner;
  NodeMap<const Node*> obstacle_before(graph);
  NodeMap<int> loop_depth(graph);
  std::map<std::string, int> obstacles_of_op;
  for (const Node* node : order) {
    for (const Value input : node->inputs()) {
      if (obstacle_before[*node] == nullptr) obstacle_before[*node] = obstacle_before[*input.node];
      loop_depth[*node] = std::max(loop_depth[*node], loop_depth[*input.node]);
    }
    loop_depth[*node] += node->Is("Enter") ? 1 : node->Is("Exit") ? -1 : 0;
    const bool is_obstacle =
        !runnable[*node] ||
        (inexact[*node] && (Ranks(*node) || (node->IsAnyOf({"ArgMax", "ArgMin"}) && feeds_float[*node])));
    if (is_obstacle && obstacle_before[*node] == nullptr) obstacle_before[*node] = node;
    if (obstacle_before[*node] == nullptr) continue;
    const int ordinal = ++obstacles_of_op[node->op()];
    for (int i = 0; i < node->num_inputs(); ++i) {
      const Node& producer = *node->input(i).node;
      const bool is_comparable =
          obstacle_before[producer] == nullptr && runnable[producer] && loop_depth[producer] == 0;
      if (is_comparable && inexact[producer] && node->input(i).dtype() == DType::kFloat && !producer.Is("Switch")) {
        inner.push_back({absl::StrFormat("input %d of %s #%d", i, node->op(), ordinal), node->input(i)});
      }
    }
  }

  std::vector<Probe> probes;
  for (const Output& output : graph.outputs()) {
    if (const Node* obstacle = obstacle_before[*output.value.node]) {
      const char* why = runnable[*obstacle] ? "picks among near ties" : "cannot be executed here";
      probes.push_back({output.name, {}, absl::StrCat(obstacle->label(), " ", why)});
    } else {
      probes.push_back({output.name, output.value});
      AddFinalSteps(output, probes);
    }
  }
  probes.append_range(inner);
  return probes;
}

}  // namespace quantize
