#include "passes/simplify/unroll/trace.h"

#include <algorithm>

#include "passes/simplify/queries.h"
#include "rewriter/ops/ops.h"

namespace quantize::simplify {
namespace {

// Empty unless the node is worth computing at once.
std::vector<Tensor> SmallResults(const Node& node) {
  constexpr int64_t kMostElements = 4096;
  const auto is_small = [](const TensorType& type) {
    return type.shape.num_elements() >= 0 && type.shape.num_elements() <= kMostElements;
  };
  if (node.Is("Const") || !IsPure(node) || IsFakeQuant(node) || IsQuantizeAndDequantize(node) ||
      !std::all_of(node.output_types().begin(), node.output_types().end(), is_small)) {
    return {};
  }
  if (std::optional<Tensor> known = KnownTensor(node.output()); known && node.output_types().size() == 1)
    return {*known};
  std::vector<Tensor> inputs;
  for (const Value input : node.inputs()) {
    if (input.constant() == nullptr) return {};
    inputs.push_back(*input.constant());
  }
  return Evaluate(node, inputs).value_or(std::vector<Tensor>());
}

}  // namespace

absl::StatusOr<std::vector<Value>> Trace::Copy(NodeInfo info, std::vector<Value> inputs) {
  info.name = name_;
  const Node& node = graph_.Add(std::move(info), std::move(inputs));
  RETURN_IF_ERROR(InferNodeTypes(graph_, node));
  std::vector<Value> results;
  for (Tensor& result : SmallResults(node)) {
    ASSIGN_OR_RETURN(results.emplace_back(), Constant(std::move(result)));
  }
  if (!results.empty()) return results;
  for (size_t port = 0; port < std::max<size_t>(node.output_types().size(), 1); ++port) {
    results.push_back(node.output(static_cast<int>(port)));
  }
  return results;
}

absl::StatusOr<std::vector<Value>> Trace::Add(absl::string_view op, std::vector<Value> inputs, Attrs attrs) {
  return Copy({"", std::string(op), std::move(attrs)}, std::move(inputs));
}

absl::StatusOr<Value> Trace::Constant(Tensor tensor) {
  const Node& node = graph_.AddConst(name_ + "/known", std::move(tensor));
  RETURN_IF_ERROR(InferNodeTypes(graph_, node));
  return node.output();
}

}  // namespace quantize::simplify
