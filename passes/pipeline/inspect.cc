#include "passes/inspect.h"

#include "passes/pipeline/executable.h"
#include "passes/quantize/placement.h"
#include "passes/samples/workload.h"
#include "rewriter/graph/printer.h"
#include "rewriter/graph/verifier.h"
#include "rewriter/ops/ops.h"

namespace quantize {
namespace {

const char* FormatName(Container container) {
  switch (container) {
    case Container::kGraphDef:
      return "GraphDef";
    case Container::kMetaGraphDef:
      return "MetaGraphDef";
    case Container::kSavedModel:
      return "SavedModel";
    case Container::kTflite:
      return "TensorFlow Lite model";
    case Container::kOnnx:
      return "ONNX model";
  }
  return "";
}

void CountInference(const Graph& graph, Inspection& inspection) {
  inspection.inputs = DescribeInputs(graph);
  inspection.outputs = DescribeOutputs(graph);
  inspection.constant_bytes = ConstantBytes(graph);
  inspection.multiply_adds = MultiplyAdds(graph);
  for (const Node* node : graph.nodes()) {
    const OpTraits traits = TraitsOf(*node);
    if (IsIntegerLayer(*node)) {
      ++inspection.integer_layers;
    } else if (traits.role == QuantRole::kLayer) {
      ++inspection.float_layers;
    } else if (traits.role == QuantRole::kFakeQuant) {
      ++inspection.fake_quant_nodes;
    } else if (!traits.evaluable && !traits.control_flow && !node->Is("Placeholder")) {
      ++inspection.unknown_ops[node->op()];
    }
  }
}

}  // namespace

absl::StatusOr<Inspection> Inspect(const Model& model, const InferenceOptions& options) {
  RETURN_IF_ERROR(At(model.path.string(), VerifyGraph(model.graph)));
  Inspection inspection{FormatName(model.container), model.graph.size(),
                        static_cast<int>(model.graph.header().functions.size())};
  for (const Node* node : model.graph.nodes()) {
    ++inspection.ops[node->op()];
    inspection.variables += node->IsAnyOf({"Variable", "VariableV2", "VarHandleOp"}) ? 1 : 0;
  }
  absl::StatusOr<InferenceGraph> inference =
      IsImported(model.container) ? ToExecutable(model, options) : ToInferenceWithoutWeights(model, options);
  if (inference.ok()) {
    inspection.notes = std::move(inference->notes);
    CountInference(inference->graph, inspection);
  } else if (options.inputs.empty() && options.outputs.empty()) {
    inspection.problem = std::string(inference.status().message());
  } else {
    return inference.status();
  }
  return inspection;
}

absl::StatusOr<std::string> PrintModel(const Model& model) {
  Graph graph = model.graph.Clone();
  RETURN_IF_ERROR(At(model.path.string(), VerifyGraph(graph)));
  RETURN_IF_ERROR(At(model.path.string(), InferTypes(graph)));
  return PrintGraph(graph);
}

}  // namespace quantize
