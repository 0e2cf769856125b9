#include "passes/qat/rewire.h"

#include <algorithm>
#include <set>

#include "passes/inference/data_flow.h"
#include "rewriter/ops/ops.h"

namespace quantize::qat {
namespace {

// Ops whose gradients read their inputs through ops of the same family only. Empty for any other op.
absl::string_view FamilyOf(const Node& node) {
  if (node.IsAnyOf({"Conv2D", "Conv2DBackpropInput", "Conv2DBackpropFilter"})) return "convolution";
  if (node.op().starts_with("DepthwiseConv2dNative")) return "depthwise";
  if (node.op().starts_with("BatchMatMul")) return "batched product";
  if (node.Is("MatMul")) return "product";
  // Forward and backward loops each have an Enter of their own.
  if (node.IsAnyOf({"Switch", "Enter"})) return "scope";
  return "";
}

// Its gradient reads neither its inputs nor its output, beyond their shapes.
bool IsLinear(const Node& node) {
  const QuantRole role = TraitsOf(node).role;
  return role == QuantRole::kMovement || role == QuantRole::kConcat || role == QuantRole::kAveragePool ||
         role == QuantRole::kMean ||
         node.IsAnyOf({"Identity", "Add", "AddV2", "AddN", "Sub", "Neg", "BiasAdd", "Sum", "Cast", "Merge", "Exit",
                       "Split", "SplitV", "Pack", "Unpack", "ReadVariableOp", "ResourceGather", "StopGradient"});
}

// For an op whose gradient is one op that reads its output: the input at which that op does so. Else -1.
int OutputReadByGradientAt(const Node& node) {
  if (node.IsAnyOf({"Sigmoid", "Tanh", "Sqrt", "Rsqrt", "Reciprocal"})) return 0;
  if (node.IsAnyOf({"Relu", "Relu6", "Elu", "Selu", "MaxPool", "MaxPool3D"})) return 1;
  return node.Is("LRN") ? 2 : -1;
}

// If so, the reads of a node's output by its own gradient are known: there is none, or the one above.
bool KnowsGradientOf(const Node& node) {
  const bool is_source = node.inputs().empty() || node.op().starts_with("QueueDequeue") ||
                         node.op().starts_with("IteratorGetNext") || inference::IsRandom(node);
  return is_source || IsLinear(node) || !FamilyOf(node).empty() || OutputReadByGradientAt(node) >= 0 ||
         inference::IsFusedBatchNorm(node) || node.op().starts_with("Resize") ||
         node.IsAnyOf({"Mul",       "RealDiv",     "Div",    "Maximum",     "Minimum",
                       "LeakyRelu", "ClipByValue", "Select", "SelectV2",    "Softplus",
                       "Softsign",  "Abs",         "Square", "Log",         "Erf",
                       "Einsum",    "IdentityN",   "If",     "StatelessIf", "PlaceholderWithDefault"});
}

}  // namespace

absl::StatusOr<std::vector<Use>> UsesToRound(Value value, const std::vector<const Node*>& readers) {
  const Node& producer = *value.node;
  const bool knows_producer = KnowsGradientOf(producer);
  const std::vector<const Node*> wanted = readers.empty() && !knows_producer ? value.readers() : readers;
  std::set<absl::string_view> families;
  bool takes_all = wanted.empty();
  for (const Node* reader : wanted) {
    if (!FamilyOf(*reader).empty()) {
      families.insert(FamilyOf(*reader));
    } else if (!IsLinear(*reader) && TraitsOf(*reader).role != QuantRole::kShapeOnly) {
      takes_all = true;
    }
  }
  if (takes_all && !knows_producer) {
    return InvalidArgument(
        "the gradient of %s cannot be told from those of its readers, so its output cannot be rounded; "
        "leave the layers after it out with --keep-float, or pass it through tf.identity",
        producer.label());
  }
  std::vector<Use> uses;
  for (const Use& use : producer.uses()) {
    const Node& reader = *use.reader;
    const bool is_own_gradient = reader.op() == producer.op() + "Grad" && use.index == OutputReadByGradientAt(producer);
    if (reader.input(use.index) != value || is_own_gradient || reader.op().contains("Summary")) continue;
    if (takes_all || families.contains(FamilyOf(reader)) || std::ranges::contains(wanted, &reader)) {
      uses.push_back(use);
    }
  }
  return uses;
}

}  // namespace quantize::qat
