#include "passes/qat/towers.h"

#include <numeric>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/strip.h"
#include "passes/inference/data_flow.h"
#include "passes/qat/training_graph.h"

namespace quantize::qat {
namespace {

// Alike for the layers that apply one variable, or its moving average, in one way; empty for any other node. The
// gradient of a MatMul is a MatMul that transposes otherwise.
std::string LayerKey(const Node* node) {
  const Node* variable = node != nullptr && IsWeightedOp(*node) ? VariableBehind(node->input(1)) : nullptr;
  if (variable == nullptr) return "";
  return absl::StrCat(node->op(), node->attr<bool>("transpose_a"), node->attr<bool>("transpose_b"),
                      node->attr<bool>("adj_x"), node->attr<bool>("adj_y"),
                      absl::StripSuffix(variable->name(), "/ExponentialMovingAverage"));
}

// The last layers of the towers that `exported` lacks.
std::vector<const Node*> EndsOfOtherTowers(const Graph& training, const Graph& exported) {
  absl::flat_hash_set<std::string> keys;
  for (const Node* node : exported.nodes()) keys.insert(LayerKey(training.Find(node->name())));
  keys.erase("");
  std::vector<const Node*> twins = inference::NodesWhere(training, [&](const Node& node) {
    return keys.contains(LayerKey(&node)) && exported.Find(node.name()) == nullptr;
  });
  // Only data counts: a tower may wait for the updates of another.
  NodeSet feeds_twin(training);
  for (std::vector<const Node*> pending = twins; !pending.empty();) {
    const Node* node = pending.back();
    pending.pop_back();
    for (const Value input : node->inputs()) {
      if (!std::exchange(feeds_twin[*input.node], true)) pending.push_back(input.node);
    }
  }
  std::erase_if(twins, [&](const Node* twin) { return feeds_twin[*twin]; });
  return twins;
}

}  // namespace

bool IsWeightedOp(const Node& node) {
  return node.IsAnyOf({"Conv2D", "DepthwiseConv2dNative", "MatMul", "Conv2DBackpropInput", "BatchMatMul",
                       "BatchMatMulV2", "BatchMatMulV3"});
}

absl::StatusOr<InferenceGraph> InferenceOfAllTowers(const Model& model, const InferenceOptions& options) {
  ASSIGN_OR_RETURN(InferenceGraph exported, ToInferenceWithoutWeights(model, options));
  const std::vector<const Node*> ends = EndsOfOtherTowers(model.graph, exported.graph);
  if (ends.empty()) return exported;
  InferenceOptions all{.set_values = options.set_values};
  for (const Endpoint& output : exported.outputs) all.outputs.push_back(output.source);
  for (const Node* end : ends) all.outputs.push_back(end->name());
  return At("in the tower of " + ends.front()->label(), ToInferenceWithoutWeights(model, all));
}

std::vector<int> RolesOf(const std::vector<Site>& sites, const Graph& simplified, const Graph& training) {
  // A node's form numbers what it computes from the first layers on; what comes before them has the form 0.
  absl::flat_hash_map<std::string, int> numbers;
  const auto number = [&](const std::string& text) {
    return numbers.try_emplace(text, numbers.size() + 1).first->second;
  };
  NodeMap<int> forms(simplified);
  absl::flat_hash_set<std::string> layer_keys;
  bool shares_weights = false;
  for (const Node* node : TopologicalOrder(simplified)) {
    std::string text;
    if (IsWeightedOp(*node)) {
      text = LayerKey(training.Find(node->name()));
      if (text.empty()) text = node->name();
      shares_weights |= !layer_keys.insert(text).second;
    }
    for (const Value input : node->inputs()) {
      if (forms[*input.node] != 0) absl::StrAppend(&text, " ", forms[*input.node], ":", input.port);
    }
    if (!text.empty()) forms[*node] = number(node->op() + text);
  }

  std::vector<int> roles(sites.size());
  std::iota(roles.begin(), roles.end(), 0);
  for (size_t i = 0; shares_weights && i < sites.size(); ++i) {
    // An input is known by the layer that it feeds.
    const Value value = sites[i].value;
    const Node* known = value.node;
    if (forms[*known] == 0 && !sites[i].integer_uses.empty()) known = sites[i].integer_uses.front().reader;
    while (forms[*known] == 0 && !known->uses().empty() && !known->Is("NextIteration"))
      known = known->uses().front().reader;
    roles[i] = number(absl::StrCat(known == value.node ? value.port : -1, " of ", forms[*known]));
  }
  return roles;
}

}  // namespace quantize::qat
