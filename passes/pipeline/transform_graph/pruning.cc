// Transforms that remove nodes.

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "passes/inference/data_flow.h"
#include "passes/pipeline/transform_graph/transforms.h"
#include "passes/simplify/queries.h"
#include "rewriter/graph/loop_ops.h"
#include "rewriter/graph/traversal.h"

namespace quantize::transform_graph {
namespace {

absl::StatusOr<DType> ParseTypeName(absl::string_view name) {
  if (name == "float32") return DType::kFloat;
  if (name == "float64") return DType::kDouble;
  if (name == "float16") return DType::kHalf;
  for (int number = 1; number <= static_cast<int>(DType::kUint64); ++number) {
    if (ToString(static_cast<DType>(number)) == name) return static_cast<DType>(number);
  }
  return InvalidArgument("'%s' is not a type such as float, int32 or quint8", name);
}

absl::StatusOr<Shape> ParseSizes(absl::string_view text) {
  Dims dims;
  for (const absl::string_view size : absl::StrSplit(text, ',', absl::SkipWhitespace())) {
    if (!absl::SimpleAtoi(size, &dims.emplace_back()) || dims.back() < kUnknownDim) {
      return InvalidArgument("'%s' is not a shape such as \"-1,224,224,3\"", text);
    }
  }
  return Shape(std::move(dims));
}

// The argument `key`_for_name that goes with the node's name, else the argument `key`.
absl::StatusOr<std::optional<std::string>> SettingFor(const TransformCall& call, const std::string& key,
                                                      const Node& node) {
  const std::vector<std::string> names = call.All("name");
  const std::vector<std::string> values = call.All(key + "_for_name");
  if (!values.empty() && values.size() != names.size())
    return InvalidArgument("give one %s_for_name for each name", key);
  for (size_t i = 0; i < values.size(); ++i) {
    if (names[i] == node.name()) return values[i];
  }
  if (!call.Has(key)) return std::nullopt;
  return call.Text(key);
}

absl::Status MakePlaceholder(Job& job, const Node& node) {
  ASSIGN_OR_RETURN(const std::optional<std::string> type_name, SettingFor(job.call, "type", node));
  ASSIGN_OR_RETURN(const std::optional<std::string> sizes, SettingFor(job.call, "shape", node));
  const DType own = node.output().dtype() == DType::kUnknown ? DType::kFloat : node.output().dtype();
  ASSIGN_OR_RETURN(const DType dtype, type_name ? ParseTypeName(*type_name) : own);
  ASSIGN_OR_RETURN(const Shape shape, sizes ? ParseSizes(*sizes) : Shape());
  job.graph.Redefine(node, "Placeholder", {{"dtype", dtype}, {"shape", shape}});
  job.graph.SetDevice(node, "");
  return absl::OkStatus();
}

// Empty if its readers can read its first input instead.
std::string ReasonToKeep(const Node& node) {
  const std::vector<int> ports = simplify::UsedPorts(node);
  if (!ports.empty() && ports.back() > 0) return "more than its first output is read";
  const bool feeds_merge =
      std::any_of(node.uses().begin(), node.uses().end(), [](const Use& use) { return IsMerge(*use.reader); });
  const bool marks_branch = !node.control_outputs().empty() && simplify::IsSwitch(*node.input(0).node);
  return marks_branch || (feeds_merge && !node.control_inputs().empty()) ? "a loop or branch depends on it" : "";
}

}  // namespace

absl::Status PruneToOutputs(Job& job) {
  if (job.options.outputs.empty())
    return InvalidArgument("it needs --outputs; `quantize inspect` shows the likely ones");
  std::vector<Output> outputs;
  for (const std::string& name : job.options.outputs) {
    ASSIGN_OR_RETURN(const Value value, At("--outputs", job.graph.FindValue(name)));
    outputs.push_back({name, value});
  }
  for (const Node* input : job.Named(job.options.inputs)) outputs.push_back({input->name(), input->output()});
  job.graph.SetOutputs(std::move(outputs));
  Prune(job.graph);
  job.graph.SetOutputs({});
  return absl::OkStatus();
}

absl::Status RemoveNodes(Job& job) {
  const std::vector<std::string> ops = job.call.All("op");
  if (ops.empty()) return InvalidArgument("it needs an op, as in remove_nodes(op=Identity)");
  ASSIGN_OR_RETURN(const int64_t max_inputs, job.call.Integer("max_inputs", 1));
  // A patch takes along what it leaves unread, but never an output.
  std::vector<Output> kept;
  for (const Node* node : job.Endpoints()) kept.push_back({node->name(), node->output()});
  job.graph.SetOutputs(std::move(kept));
  for (const Node* node : TopologicalOrder(job.graph)) {
    if (node->is_removed() || node->is_graph_output() || node->num_inputs() == 0 || node->num_inputs() > max_inputs ||
        std::count(ops.begin(), ops.end(), node->op()) == 0) {
      continue;
    }
    if (std::string reason = ReasonToKeep(*node); !reason.empty()) {
      job.Decline(*node, std::move(reason));
    } else if (node->uses().empty() && node->control_outputs().empty()) {
      job.graph.Remove({node});
    } else {
      Patch patch(*node);
      patch.Replace(node->output(), node->input(0));
      std::move(patch).ApplyTo(job.graph);
    }
  }
  return absl::OkStatus();
}

absl::Status StripUnusedNodes(Job& job) {
  for (const std::string& name : job.call.All("name")) NoteIfUnknown(job.graph, job.call.name, name, job.report);
  inference::InferTypesWherePossible(job.graph);
  const std::vector<const Node*> inputs = job.Named(job.options.inputs);
  for (const Node* input : inputs) {
    if (!input->Is("Placeholder")) RETURN_IF_ERROR(MakePlaceholder(job, *input));
  }
  RETURN_IF_ERROR(PruneToOutputs(job));
  for (const Node* input : inputs) {
    const std::vector<int> ports = simplify::UsedPorts(*input);
    if (ports.empty() || ports.back() == 0) continue;
    return InvalidArgument("the outputs need '%s', but a Placeholder has one output; name a later node in --inputs",
                           input->output(ports.back()).name());
  }
  return absl::OkStatus();
}

}  // namespace quantize::transform_graph
