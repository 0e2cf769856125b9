#include "passes/qat/qat.h"

#include <algorithm>

#include "passes/inference/data_flow.h"
#include "passes/qat/rewrite.h"
#include "passes/qat/starting_ranges.h"
#include "passes/qat/training_graph.h"
#include "rewriter/formats/files.h"
#include "rewriter/graph/verifier.h"

namespace quantize {
namespace {

namespace fs = std::filesystem;

absl::Status CheckRequest(const Model& model, const QatOptions& options) {
  if (options.weight_bits < 2 || options.weight_bits > 8) return InvalidArgument("--weight-bits takes 2 to 8");
  if (options.quant_delay < 0 || options.freeze_bn_delay.value_or(0) < 0)
    return InvalidArgument("a delay cannot be negative");
  const bool is_frozen = inference::NodesWhere(model.graph, inference::IsVariable).empty();
  if (model.container != Container::kSavedModel && !is_frozen) return absl::OkStatus();
  return InvalidArgument("%s: a %s cannot be trained; name the graph.pbtxt or .meta file that training wrote",
                         model.path.string(), is_frozen ? "frozen graph" : "SavedModel");
}

absl::Status NothingToQuantize(const Model& model, const qat::Plan& plan) {
  const std::string cause = plan.notes.empty() ? "Check --outputs, --include and --keep-float." : plan.notes.front();
  return InvalidArgument("%s: it has no layer that can be trained quantized. %s", model.path.string(), cause);
}

// A GraphDef has no collections, but the .meta file of its checkpoint has, if it is of the same graph.
std::optional<MetaInfo> FindMetaInfo(const Model& model, const std::optional<fs::path>& checkpoint) {
  if (model.container == Container::kMetaGraphDef) return model.meta;
  if (!checkpoint) return std::nullopt;
  absl::StatusOr<Model> twin = ReadModel(checkpoint->string() + ".meta");
  if (!twin.ok()) return std::nullopt;
  const std::vector<const Node*> nodes = twin->graph.nodes();
  const auto is_shared = [&](const Node* node) { return model.graph.Find(node->name()) != nullptr; };
  return std::all_of(nodes.begin(), nodes.end(), is_shared) ? std::optional(std::move(twin->meta)) : std::nullopt;
}

// TensorFlow 1 recorded shapes for the unused outputs of this op that TensorFlow 2 refuses to import.
void DropDisputedShapes(Graph& graph) {
  for (const Node* node : graph.nodes()) {
    if (!node->op().starts_with("FusedBatchNormGrad")) continue;
    graph.EraseAttr(*node, "_output_shapes");
    for (const Use& use : node->uses()) graph.EraseAttr(*use.reader, "_output_shapes");
  }
}

absl::StatusOr<std::map<std::string, Tensor>> ReadCheckpoint(const Model& model, const qat::Plan& plan,
                                                             const fs::path& prefix) {
  ASSIGN_OR_RETURN(const std::unique_ptr<Checkpoint> checkpoint, Checkpoint::Open(prefix));
  for (const qat::WeightSite& site : plan.weights) {
    const Node* variable = qat::VariableBehind(site.weights);
    if (variable != nullptr) RETURN_IF_ERROR(LocateVariable(model, *checkpoint, *variable).status());
  }
  std::map<std::string, Tensor> tensors;
  for (const auto& entry : checkpoint->entries()) {
    ASSIGN_OR_RETURN(tensors[entry.first], checkpoint->Read(entry.first));
  }
  return tensors;
}

}  // namespace

absl::StatusOr<QatResult> MakeQuantizationAware(const Model& original, const QatOptions& options) {
  RETURN_IF_ERROR(CheckRequest(original, options));
  ASSIGN_OR_RETURN(const std::optional<fs::path> checkpoint,
                   FindCheckpoint(original.path, options.inference.checkpoint));
  Model model{original.path, original.container, original.graph.Clone(), original.meta, original.variable_sources};
  ASSIGN_OR_RETURN(const qat::Plan plan, qat::MakePlan(model, options));
  if (plan.weights.empty() && plan.quantized_layers == 0) return NothingToQuantize(model, plan);

  RETURN_IF_ERROR(options.run.CheckStop());

  QatResult result{.notes = original.notes};
  result.notes.append_range(plan.notes);
  if (checkpoint) {
    ASSIGN_OR_RETURN(result.variables, ReadCheckpoint(model, plan, *checkpoint));
    result.checkpoint_name = checkpoint->filename().string();
  } else {
    result.notes.emplace_back("There is no checkpoint beside the model, so the graph is written alone.");
  }
  std::optional<MetaInfo> meta = FindMetaInfo(model, checkpoint);
  const bool writes_meta = meta || checkpoint;
  if (writes_meta) model.meta = meta ? *std::move(meta) : qat::DescribeTrainingGraph(model.graph, plan.layers());

  if (plan.weights.empty()) {
    result.notes.emplace_back("The graph is quantization-aware already, and stays as it is.");
  } else {
    ASSIGN_OR_RETURN(const auto starting_ranges, qat::FindStartingRanges(model, plan, options));
    ASSIGN_OR_RETURN(const auto variables, qat::Rewrite(model, plan, starting_ranges, options, result));
    RETURN_IF_ERROR(VerifyGraph(model.graph));
    for (const qat::NewVariable& variable : variables) {
      if (checkpoint) result.variables[variable.node->name()] = variable.value;
    }
  }
  DropDisputedShapes(model.graph);
  result.graph = std::move(model.graph);
  if (writes_meta) result.meta = std::move(model.meta);
  return result;
}

absl::Status WriteTrainingFolder(const QatResult& result, const fs::path& folder) {
  const bool has_checkpoint = !result.checkpoint_name.empty();
  FileSet serialized;
  if (has_checkpoint) {
    ASSIGN_OR_RETURN(serialized, SerializeCheckpoint(result.checkpoint_name, result.variables));
  }
  ASSIGN_OR_RETURN(serialized["graph.pbtxt"], SerializeGraph(result.graph, Encoding::kText));
  if (result.meta) {
    ASSIGN_OR_RETURN(serialized[(has_checkpoint ? result.checkpoint_name : "graph") + ".meta"],
                     SerializeMetaGraph(result.graph, *result.meta));
  }
  std::vector<FileContent> files;
  for (const auto& [name, bytes] : serialized) files.push_back({name, bytes});
  return WriteFolder(folder, files);
}

}  // namespace quantize
