#include <algorithm>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "passes/pipeline/transform_graph/transforms.h"
#include "rewriter/graph/suggestions.h"
#include "rewriter/graph/verifier.h"

namespace quantize {
namespace transform_graph {
namespace {

struct Definition {
  absl::string_view name;
  // Separated by spaces. Every transform takes ignore_errors too.
  absl::string_view arguments;
  absl::Status (*run)(Job&);
};

// A frozen Keras model has a control edge from each weight, which would keep it in the file after it was folded.
constexpr Definition kDefinitions[] = {
    {"add_default_attributes", "", AddDefaultAttributes},
    {"backport_concatv2", "", BackportConcat},
    {"flatten_atrous_conv", "", FlattenAtrousConv},
    {"fold_batch_norms", "", [](Job& job) { return RunOwnPasses(job, {"prune_control_edges", "fold_batch_norm"}); }},
    {"fold_constants", "clear_output_shapes exclude_op exclude_node max_constant_size_in_bytes", FoldConstants},
    {"fold_old_batch_norms", "",
     [](Job& job) { return RunOwnPasses(job, {"prune_control_edges", "hoist_through_concat", "fold_batch_norm"}); }},
    {"freeze_requantization_ranges", "min_max_log_file min_percentile max_percentile", FreezeRequantizationRanges},
    {"fuse_convolutions", "",
     [](Job& job) {
       RETURN_IF_ERROR(FuseConvolutions(job, true, true));
       RETURN_IF_ERROR(FuseConvolutions(job, true, false));
       return FuseConvolutions(job, false, true);
     }},
    {"fuse_pad_and_conv", "", [](Job& job) { return FuseConvolutions(job, false, true); }},
    {"fuse_resize_and_conv", "", [](Job& job) { return FuseConvolutions(job, true, false); }},
    {"fuse_resize_pad_and_conv", "", [](Job& job) { return FuseConvolutions(job, true, true); }},
    {"insert_logging", "op prefix show_op show_name message first_n summarize", InsertLogging},
    {"merge_duplicate_nodes", "", [](Job& job) { return RunOwnPasses(job, {"merge_duplicates"}); }},
    {"obfuscate_names", "", ObfuscateNames},
    {"quantize_nodes", "input_min input_max fallback_min fallback_max", QuantizeNodes},
    {"quantize_weights", "minimum_size", QuantizeWeights},
    {"remove_attribute", "attribute_name op_name", RemoveAttribute},
    {"remove_control_dependencies", "", RemoveControlDependencies},
    {"remove_device", "", RemoveDevice},
    {"remove_nodes", "op max_inputs", RemoveNodes},
    {"rename_attribute", "old_attribute_name new_attribute_name op_name", RenameAttribute},
    {"rename_node", "old_node_name new_node_name", RenameNode},
    {"rename_op", "old_op_name new_op_name", RenameOp},
    {"round_weights", "num_steps", RoundWeights},
    {"set_device", "device if_default", SetDevice},
    {"sort_by_execution_order", "", SortByExecutionOrder},
    {"strip_unused_nodes", "type shape name type_for_name shape_for_name", StripUnusedNodes},
};

constexpr absl::string_view kUseTflite =
    "TensorFlow has dropped its remote graphs. For an accelerator, write a .tflite file with `quantize --out "
    "model.tflite`";

// What is left out on purpose, and what to use instead.
constexpr std::pair<absl::string_view, absl::string_view> kLeftOut[] = {
    {"sparsify_gather", "its hash tables have no eight-bit form. To shrink a table, use quantize_weights"},
    {"backport_tensor_array_v3",
     "TensorFlow 1.14 and 2.x run TensorArrayV3, and have retired the older ops. Leave the transform out"},
    {"inline_partitionedcall", "use `quantize --target float`, which inlines every call"},
    {"fuse_remote_graph", kUseTflite},
    {"place_remote_graph_arguments", kUseTflite},
    {"rewrite_quantized_stripped_model_for_hexagon", kUseTflite},
};

absl::StatusOr<const Definition*> FindDefinition(const std::string& name) {
  std::vector<std::string> names;
  for (const Definition& definition : kDefinitions) {
    if (definition.name == name) return &definition;
    names.emplace_back(definition.name);
  }
  for (const auto& [left_out, remedy] : kLeftOut) {
    if (left_out == name) return Unsupported("%s is left out on purpose: %s", name, remedy);
  }
  return InvalidArgument("there is no transform '%s'; %s", name,
                         DidYouMean(name, names, "`quantize transform --list` shows them"));
}

// transform_graph passes over unknown arguments and names in silence, so scripts that work may have them.
void NoteUnknownArguments(const TransformCall& call, const Definition& definition, Report& report) {
  std::vector<std::string> known = absl::StrSplit(definition.arguments, ' ', absl::SkipEmpty());
  known.emplace_back("ignore_errors");
  for (const auto& [key, value] : call.arguments) {
    if (std::count(known.begin(), known.end(), key) > 0) continue;
    report.notes.push_back(absl::StrFormat("%s ignores the argument '%s'; %s", call.name, key,
                                           DidYouMean(key, known, "it takes " + absl::StrJoin(known, ", ") + ".")));
  }
}

// quantize_nodes rounds weights itself. Coming second, quantize_weights takes what is still float, and nothing is
// rounded twice.
void RoundWeightsOnce(std::vector<TransformCall>& calls) {
  for (size_t i = 1; i < calls.size(); ++i) {
    if (calls[i - 1].name == "quantize_weights" && calls[i].name == "quantize_nodes") std::swap(calls[i - 1], calls[i]);
  }
}

// TensorFlow refuses to import a node that is to be placed with one that is gone.
void DropStaleColocations(Graph& graph) {
  for (const Node* node : graph.nodes()) {
    auto places = node->attr<std::vector<std::string>>("_class");
    const auto is_stale = [&](absl::string_view place) {
      return absl::ConsumePrefix(&place, kColocation) && graph.Find(place) == nullptr;
    };
    if (std::erase_if(places, is_stale) == 0) continue;
    graph.EraseAttr(*node, "_class");
    if (!places.empty()) graph.SetAttr(*node, "_class", std::move(places));
  }
}

absl::Status ApplyCall(Job job) {
  ASSIGN_OR_RETURN(const Definition* definition, FindDefinition(job.call.name));
  NoteUnknownArguments(job.call, *definition, job.report);
  ASSIGN_OR_RETURN(const bool ignore_errors, At(job.call.name, job.call.Flag("ignore_errors", false)));
  Graph original = ignore_errors ? job.graph.Clone() : Graph();
  absl::Status status = At(job.call.name, definition->run(job));
  job.graph.SetInputs({});
  job.graph.SetOutputs({});
  DropStaleColocations(job.graph);
  if (status.ok() || !ignore_errors) return status;
  job.graph = std::move(original);
  job.report.notes.push_back(absl::StrCat("Skipped ", status.message()));
  return absl::OkStatus();
}

}  // namespace

void NoteIfUnknown(const Graph& graph, absl::string_view place, const std::string& name, Report& report) {
  const absl::Status found = At(place, graph.FindValue(name).status());
  if (!found.ok()) report.notes.emplace_back(found.message());
}

std::vector<const Node*> Job::Named(const std::vector<std::string>& names) const {
  std::vector<const Node*> nodes;
  for (const std::string& name : names) {
    if (const Node* node = graph.Find(SplitValueName(name).first)) nodes.push_back(node);
  }
  return nodes;
}

std::vector<const Node*> Job::Endpoints() const {
  std::vector<const Node*> nodes = Named(options.inputs);
  for (const Node* node : Named(options.outputs)) nodes.push_back(node);
  return nodes;
}

}  // namespace transform_graph

absl::StatusOr<Graph> TransformGraph(const Graph& graph, const TransformGraphOptions& options, Report& report) {
  namespace tg = transform_graph;
  ASSIGN_OR_RETURN(std::vector<tg::TransformCall> calls, At("--transforms", tg::ParseCalls(options.transforms)));
  for (const tg::TransformCall& call : calls) RETURN_IF_ERROR(tg::FindDefinition(call.name).status());
  RETURN_IF_ERROR(VerifyGraph(graph));
  tg::RoundWeightsOnce(calls);
  Graph result = graph.Clone();
  for (const tg::TransformCall& call : calls) RETURN_IF_ERROR(tg::ApplyCall({result, call, options, report}));
  for (const auto& [flag, names] : {std::pair("--inputs", options.inputs), std::pair("--outputs", options.outputs)}) {
    for (const std::string& name : names) {
      if (result.Find(SplitValueName(name).first) == nullptr) tg::NoteIfUnknown(graph, flag, name, report);
    }
  }
  return result;
}

std::vector<PassDescription> ListGraphTransforms() {
  std::vector<PassDescription> descriptions;
  for (const transform_graph::Definition& definition : transform_graph::kDefinitions) {
    descriptions.push_back({std::string(definition.name), std::string(definition.arguments)});
  }
  return descriptions;
}

}  // namespace quantize
