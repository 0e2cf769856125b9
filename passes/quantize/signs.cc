#include "passes/quantize/signs.h"

#include <algorithm>

#include "passes/quantize/computation.h"
#include "rewriter/ops/grid.h"
#include "rewriter/ops/ops.h"

namespace quantize {
namespace {

bool IsNonNegative(const Node& node, const NodeSet& known) {
  const auto holds = [&](Value value) { return known[*value.node]; };
  const std::vector<Value>& inputs = node.inputs();
  if (const Tensor* constant = node.output().constant()) {
    return constant->dtype() == DType::kFloat &&
           std::all_of(constant->floats().begin(), constant->floats().end(), [](float value) { return value >= 0; });
  }
  if (node.IsAnyOf({"Relu", "Relu6", "Sigmoid", "Softmax", "Abs", "Square", "Exp", "Softplus"})) return true;
  if (node.Is("Cast")) return node.attr<DType>("SrcT") == DType::kUint8;
  if (node.Is("ClipByValue")) return holds(inputs[1]) && holds(inputs[2]);
  if (node.Is("Maximum")) return std::any_of(inputs.begin(), inputs.end(), holds);
  if (node.IsAnyOf({"Add", "AddV2", "AddN", "Mul", "RealDiv", "Minimum", "PadV2"})) {
    return std::all_of(inputs.begin(), inputs.end(), [&](Value x) { return holds(x) || x.dtype() != DType::kFloat; });
  }
  if (node.Is("ConcatV2")) return std::all_of(inputs.begin(), inputs.end() - 1, holds);
  if (node.IsAnyOf({"AvgPool", "Mean", "Max", "Sum", "ResizeBilinear"})) return holds(inputs[0]);
  if (TraitsOf(node).role == QuantRole::kFakeQuant) {
    const absl::StatusOr<std::vector<Grid>> grids = GridsOf(node);
    return holds(inputs[0]) || (grids.ok() && grids->size() == 1 && grids->front().low() >= 0);
  }
  const Value source = SelectedFrom(node);
  return source && holds(source);
}

}  // namespace

NodeSet FindNonNegative(const Graph& graph) {
  NodeSet known(graph);
  for (const Node* node : TopologicalOrder(graph)) {
    known[*node] = node->output().dtype() == DType::kFloat && IsNonNegative(*node, known);
  }
  return known;
}

}  // namespace quantize
