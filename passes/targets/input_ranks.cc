#include "passes/targets/input_ranks.h"

#include <algorithm>

#include "passes/quantize/layer.h"
#include "rewriter/graph/traversal.h"
#include "rewriter/ops/ops.h"

namespace quantize {
namespace {

// Its result has the shape of the one operand that is not a scalar.
bool KeepsShape(const Node& node) {
  const QuantRole role = TraitsOf(node).role;
  if (role == QuantRole::kFakeQuant || node.IsAnyOf({"Identity", "BiasAdd"})) return true;
  const auto is_scalar = [](Value input) { return input.shape().rank() == 0; };
  return role == QuantRole::kElementwise &&
         std::count_if(node.inputs().begin(), node.inputs().end(), is_scalar) == node.num_inputs() - 1;
}

Shape ShapeByReaders(const Graph& graph, const Node& input) {
  const NodeSet alike = Descendants(graph, {&input}, [](const Node& reader) { return !KeepsShape(reader); });
  Shape shape;
  for (const Node* node : graph.nodes()) {
    if (node->num_inputs() == 0 || !alike[*node->input(0).node]) continue;
    if (const absl::StatusOr<Layer> layer = MatchLayer(*node); layer.ok()) {
      Dims dims(layer->weights.dims.size(), kUnknownDim);
      dims.back() = layer->input_channels();
      return dims;
    }
    const QuantRole role = TraitsOf(*node).role;
    const bool keeps_rank = role == QuantRole::kMaxPool || role == QuantRole::kAveragePool ||
                            node->op().starts_with("Resize") || node->IsAnyOf({"Transpose", "Pad", "MirrorPad"});
    if (keeps_rank && node->output().shape().has_rank()) shape = Shape::OfRank(node->output().shape().rank());
  }
  return shape;
}

}  // namespace

absl::Status DeduceInputRanks(Graph& graph) {
  bool changed = false;
  for (const Node* input : graph.inputs()) {
    if (input->output().shape().has_rank()) continue;
    const Shape shape = ShapeByReaders(graph, *input);
    if (!shape.has_rank()) {
      return InvalidArgument("the rank of the input '%s' is not known; give --input-shape", input->name());
    }
    graph.SetAttr(*input, "shape", shape);
    changed = true;
  }
  return changed ? InferTypes(graph) : absl::OkStatus();
}

}  // namespace quantize
