#include "passes/inference/graph_parts.h"

#include "absl/strings/match.h"
#include "passes/inference/data_flow.h"

namespace quantize::inference {
namespace {

bool IsSource(const Node& node) { return IsPlaceholder(node) || IsRandom(node); }

// The gradients of pooling and of a convolution's input also serve as forward layers.
bool IsGradientOp(const Node& node) {
  const std::string& op = node.op();
  const bool is_gradient =
      absl::StrContains(op, "Grad") && !op.starts_with("StopGrad") && !absl::StrContains(op, "Pool");
  return is_gradient || absl::StrContains(op, "BackpropFilter") || (IsUpdate(node) && absl::StrContains(op, "Apply"));
}

// tf.gradients starts from a scalar Fill of ones.
bool IsGradientSeed(const Node& node) {
  const Tensor* value = node.input(1).constant();
  return node.Is("Fill") && node.output().shape().rank() == 0 && value != nullptr &&
         value->ToFloats() == std::vector{1.0F};
}

// The gradient of a layer's weights is a product of the layer's input and the gradient of its output. Empty for any
// other node.
std::vector<Value> FactorsOfWeightGradient(const Node& node, const NodeSet& from_data) {
  if (absl::StrContains(node.op(), "BackpropFilter") && node.num_inputs() == 3) return {node.input(0), node.input(2)};
  if (!node.Is("MatMul") || !node.attr<bool>("transpose_a") || node.num_inputs() != 2 ||
      node.input(0) == node.input(1)) {
    return {};
  }
  for (const Node* reader : node.input(0).readers()) {
    const bool is_layer = reader->Is("MatMul") && reader->num_inputs() == 2 && !from_data[*reader->input(1).node];
    if (is_layer && from_data[*node.input(1).node]) return node.inputs();
  }
  return {};
}

std::vector<const Node*> BackwardRoots(const Graph& graph, const NodeSet& from_data) {
  // A sampled loss looks up weights by its labels, which does not make those an input.
  std::vector<const Node*> roots =
      NodesWhere(graph, [](const Node& node) { return IsGradientOp(node) || node.op().ends_with("CandidateSampler"); });
  if (roots.empty()) return roots;
  NodeMap<int> position(graph);
  int next = 0;
  for (const Node* node : TopologicalOrder(graph)) {
    position[*node] = next++;
    if (IsGradientSeed(*node)) roots.push_back(node);
    if (node->Is("BiasAddGrad") && node->num_inputs() == 1) roots.push_back(node->input(0).node);
    // Either factor may be the gradient, but it depends on the other.
    if (const std::vector<Value> factors = FactorsOfWeightGradient(*node, from_data); !factors.empty()) {
      roots.push_back(factors[position[*factors[1].node] > position[*factors[0].node]].node);
    }
  }
  return roots;
}

bool ReducesToScalar(const Node& node) {
  if (!node.IsAnyOf({"Mean", "Sum", "L2Loss"})) return false;
  const Shape& shape = node.output().shape();
  return shape.has_rank() ? shape.rank() == 0 : node.num_inputs() < 2 || node.input(1).node->Is("Range");
}

// x / Sqrt(Maximum(Sum(Square(x)), epsilon)) is an embedding, not an error.
bool StartsL2Normalization(const Node& square) {
  for (const Node* sum : square.output().readers()) {
    for (const Node* reader : sum->output().readers()) {
      if (sum->Is("Sum") && reader->Is("Maximum")) return true;
    }
  }
  return false;
}

// The ops with which a loss that is written out by hand begins.
bool MeasuresError(const Node& node) {
  if (node.Is("Abs")) return node.num_inputs() == 1 && node.input(0).node->Is("Sub");
  if (node.Is("Square")) return !StartsL2Normalization(node);
  return node.IsAnyOf({"Log", "Log1p", "SquaredDifference", "Pow"});
}

}  // namespace

bool IsCrossEntropy(const Node& node) {
  return node.op().ends_with("CrossEntropyWithLogits") || node.op().starts_with("CTCLoss");
}

GraphParts::GraphParts(const Graph& graph)
    : from_data(Descendants(graph, NodesWhere(graph, IsSource))),
      backward(graph),
      learned(graph),
      feeds_layer(graph),
      judges(graph),
      spent(graph) {
  const std::vector<const Node*> variables = NodesWhere(graph, IsVariable);
  has_variables = !variables.empty();
  const NodeSet from_variables = Descendants(graph, variables);
  const NodeSet carries_data = ValueDescendants(graph, NodesWhere(graph, IsSource));
  const std::vector<const Node*> backward_roots = BackwardRoots(graph, carries_data);
  backward = Descendants(graph, backward_roots);

  const auto is_weight = [&](Value input) {
    return !carries_data[*input.node] &&
           (has_variables ? from_variables[*input.node] : !IsInteger(input.dtype()) || IsQuantized(input.dtype()));
  };
  const auto applies_weights = [&](const Node& node) {
    return carries_data[node] && !backward[node] && std::any_of(node.inputs().begin(), node.inputs().end(), is_weight);
  };
  layers = NodesWhere(graph, [&](const Node& node) { return IsLayerOp(node) && applies_weights(node); });
  if (layers.empty() && has_variables) {
    layers = NodesWhere(graph, [&](const Node& node) { return node.Is("Mul") && applies_weights(node); });
  }
  learned = ValueDescendants(graph, layers);
  std::vector<const Node*> layer_inputs;
  for (const Node* layer : layers) {
    for (const Value input : layer->inputs()) layer_inputs.push_back(input.node);
  }
  feeds_layer = Ancestors(graph, layer_inputs);

  const NodeSet labelled =
      Descendants(graph, NodesWhere(graph, [&](const Node& node) { return IsSource(node) && !feeds_layer[node]; }));
  const auto is_loss_or_metric = [&](const Node& node) {
    const bool compares = node.IsAnyOf({"Equal", "InTopK", "InTopKV2", "SquaredDifference"}) && labelled[node];
    return learned[node] && (IsCrossEntropy(node) || (compares && has_variables));
  };
  trains = !layers.empty() && (!backward_roots.empty() || !NodesWhere(graph, is_loss_or_metric).empty());
  if (!trains) return;

  const auto follows_layers = [&](const Node& node) { return learned[node] && !feeds_layer[node] && !backward[node]; };
  const auto meets_labels = [&](const Node& node) { return labelled[node] || IsCrossEntropy(node); };
  std::vector<const Node*> losses = NodesWhere(
      graph, [&](const Node& node) { return follows_layers(node) && (meets_labels(node) || ReducesToScalar(node)); });
  const NodeSet feeds_loss = Ancestors(graph, losses);
  for (const Node* node : graph.nodes()) {
    judges[*node] = follows_layers(*node) && (meets_labels(*node) || (feeds_loss[*node] && MeasuresError(*node)));
    if (backward[*node] || judges[*node]) losses.push_back(node);
  }
  spent = Descendants(graph, losses);
}

}  // namespace quantize::inference
