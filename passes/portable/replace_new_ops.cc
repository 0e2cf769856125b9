// Einsum                   =>  matrix products, as in expand_einsum
// BatchMatMulV3            =>  BatchMatMulV2             if all three types agree
// QuantizeAndDequantizeV4  =>  QuantizeAndDequantizeV2   which differs only in its gradient
// CheckNumericsV2          =>  CheckNumerics
// NonMaxSuppressionV5      =>  NonMaxSuppressionV4, and GatherV2 for the scores, if it is not soft
// FusedBatchNorm in training mode gets empty moving statistics, as 1.14 demands, if they have no effect.
//
// A node without an equivalent stays, and the file then needs TensorFlow 2.

#include <algorithm>

#include "passes/portable/passes.h"
#include "passes/simplify/builders.h"
#include "passes/simplify/passes.h"
#include "passes/simplify/queries.h"

namespace quantize::portable {
namespace {

Outcome ReplaceSuppression(const Node& node, Patch& patch) {
  const Tensor* sigma = node.input(5).constant();
  const bool pads = node.attr<bool>("pad_to_max_output_size");
  const std::vector<int> ports = simplify::UsedPorts(node);
  if (sigma == nullptr || sigma->ToFloats() != std::vector{0.0f} ||
      (pads && std::count(ports.begin(), ports.end(), 1))) {
    return Outcome::Decline("TensorFlow 1.14 has no soft suppression, and no padded scores");
  }
  const DType dtype = node.input(0).dtype();
  const Value indices = patch.Typed(dtype, "NonMaxSuppressionV4", {node.inputs().begin(), node.inputs().end() - 1},
                                    {{"pad_to_max_output_size", pads}});
  patch.Replace(node.output(1), patch.Add("GatherV2", {node.input(1), indices, simplify::AddAxis(patch, 0)},
                                          {{"Tparams", dtype}, {"Tindices", DType::kInt32}, {"Taxis", DType::kInt32}}));
  patch.Replace(node.output(2), indices.node->output(1));
  return simplify::ReplaceWith(patch, node, indices);
}

Outcome DropMovingStatistics(const Node& norm, Patch& patch) {
  const bool blends = norm.attr<float>("exponential_avg_factor", 1) != 1 && simplify::UsedPorts(norm) != std::vector{0};
  if (!norm.attr<bool>("is_training", true) || blends || norm.input(3).shape().num_elements() <= 0) {
    return Outcome::NoMatch();
  }
  const Value empty = patch.Const("empty", Tensor(norm.input(3).dtype(), {0}));
  patch.SetInput(norm, 3, empty);
  patch.SetInput(norm, 4, empty);
  return Outcome::Rewritten();
}

Outcome Replace(const Node& node, Patch& patch) {
  if (node.op().starts_with("FusedBatchNorm") && simplify::IsBatchNorm(node)) return DropMovingStatistics(node, patch);
  if (node.Is("NonMaxSuppressionV5")) return ReplaceSuppression(node, patch);
  if (node.IsAnyOf({"QuantizeAndDequantizeV4", "CheckNumericsV2"})) {
    const char* op = node.Is("CheckNumericsV2") ? "CheckNumerics" : "QuantizeAndDequantizeV2";
    return simplify::ReplaceWith(patch, node, patch.Add(op, node.inputs(), node.attrs()));
  }
  if (!node.Is("BatchMatMulV3")) return Outcome::NoMatch();
  const DType dtype = node.output().dtype();
  if (node.input(0).dtype() != dtype || node.input(1).dtype() != dtype) {
    return Outcome::Decline("TensorFlow 1.14 has no product of mixed types");
  }
  const Attrs attrs = {{"adj_x", node.attr<bool>("adj_x")}, {"adj_y", node.attr<bool>("adj_y")}};
  return simplify::ReplaceWith(patch, node, patch.Typed(dtype, "BatchMatMulV2", node.inputs(), attrs));
}

}  // namespace

absl::StatusOr<bool> ReplaceNewOps(Graph& graph, PassContext& context) {
  ASSIGN_OR_RETURN(const bool expanded, simplify::ExpandEinsum(graph, context));
  ASSIGN_OR_RETURN(const bool replaced, ApplyRule(graph, context, Replace));
  return expanded || replaced;
}

}  // namespace quantize::portable
