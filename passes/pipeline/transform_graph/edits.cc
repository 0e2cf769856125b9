// Transforms that edit nodes one by one, with no regard to what they compute.

#include <algorithm>
#include <set>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "passes/inference/data_flow.h"
#include "passes/pipeline/transform_graph/transforms.h"
#include "passes/simplify/queries.h"
#include "rewriter/graph/traversal.h"
#include "rewriter/ops/default_attributes.h"
#include "rewriter/ops/ops.h"

namespace quantize::transform_graph {
namespace {

// The nodes whose op the argument op_name gives; all of them by default.
absl::StatusOr<std::vector<const Node*>> NodesOfNamedOp(const Job& job) {
  ASSIGN_OR_RETURN(const std::string op, job.call.Text("op_name", "*"));
  std::vector<const Node*> nodes = job.graph.nodes();
  if (op != "*") std::erase_if(nodes, [&](const Node* node) { return !node->Is(op); });
  return nodes;
}

using NewNames = absl::flat_hash_map<std::string, std::string>;

// Makes the graph anew from `nodes`, in their order and under their new names.
absl::Status Rebuild(Graph& graph, const std::vector<const Node*>& nodes, const NewNames& new_names) {
  const auto name_of = [&](absl::string_view name) {
    const auto found = new_names.find(name);
    return found == new_names.end() ? std::string(name) : found->second;
  };
  std::vector<NodeSpec> specs;
  for (const Node* node : nodes) {
    NodeSpec& spec = specs.emplace_back(NodeSpec{node->info()});
    spec.info.name = name_of(node->name());
    // Debug information holds the old name.
    if (spec.info.name != node->name()) spec.info.extra_fields.clear();
    for (const Value input : node->inputs())
      spec.inputs.push_back(absl::StrCat(name_of(input.node->name()), ":", input.port));
    for (const Node* control : node->control_inputs()) spec.inputs.push_back("^" + name_of(control->name()));
    auto places = node->attr<std::vector<std::string>>("_class");
    for (std::string& place : places) {
      if (absl::string_view name = place; absl::ConsumePrefix(&name, kColocation))
        place = absl::StrCat(kColocation, name_of(name));
    }
    if (!places.empty()) spec.info.attrs["_class"] = std::move(places);
  }
  ASSIGN_OR_RETURN(Graph rebuilt, Graph::FromSpecs(std::move(specs)));
  rebuilt.header() = graph.header();
  graph = std::move(rebuilt);
  return absl::OkStatus();
}

std::string InBase62(size_t number) {
  constexpr absl::string_view kDigits = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
  std::string text(1, kDigits[number % kDigits.size()]);
  while ((number /= kDigits.size()) > 0) text.insert(text.begin(), kDigits[number % kDigits.size()]);
  return text;
}

// Prints the outputs that are read, on the way from output 0 to its readers.
void InsertPrint(Job& job, const Node& node, Attrs attrs, absl::string_view name) {
  if (TraitsOf(node).control_flow || node.IsAnyOf({"Variable", "VariableV2"})) {
    return job.Decline(node, "a Print after it would change what the graph does");
  }
  std::vector<Value> inputs = {node.output()};
  std::vector<DType> dtypes;
  for (const int port : simplify::UsedPorts(node)) dtypes.push_back(inputs.emplace_back(node.output(port)).dtype());
  if (std::any_of(inputs.begin(), inputs.end(), [](Value value) { return value.dtype() == DType::kUnknown; })) {
    return job.Decline(node, "the type of its result is not known");
  }
  attrs.insert({{"T", node.output().dtype()}, {"U", dtypes}});
  const Node& print = job.graph.Add({std::string(name), "Print", std::move(attrs)});
  job.graph.ReplaceUses(node.output(), print.output());
  job.graph.SetInputs(print, std::move(inputs));
}

}  // namespace

absl::Status AddDefaultAttributes(Job& job) {
  std::set<std::string> unknown;
  for (const Node* node : job.graph.nodes()) {
    const std::vector<DefaultAttr>& defaults = DefaultAttrsOf(node->op());
    if (defaults.empty() && !TraitsOf(*node).known) unknown.insert(node->op());
    for (const DefaultAttr& attr : defaults) {
      if (!attr.is_recent && !node->attrs().contains(attr.name)) job.graph.SetAttr(*node, attr.name, attr.value);
    }
  }
  if (!unknown.empty())
    job.report.notes.push_back("add_default_attributes knows no defaults of " + absl::StrJoin(unknown, ", ") + ".");
  return absl::OkStatus();
}

absl::Status BackportConcat(Job& job) {
  for (const Node* node : job.graph.nodes()) {
    if (!node->Is("ConcatV2") || node->inputs().empty()) continue;
    if (node->attr<DType>("Tidx", DType::kInt32) != DType::kInt32) {
      job.Decline(*node, "Concat takes only an int32 axis");
      continue;
    }
    std::vector<Value> inputs = node->inputs();
    std::rotate(inputs.begin(), inputs.end() - 1, inputs.end());
    job.graph.SetInputs(*node, std::move(inputs));
    job.graph.SetOp(*node, "Concat");
    job.graph.EraseAttr(*node, "Tidx");
  }
  return absl::OkStatus();
}

absl::Status InsertLogging(Job& job) {
  ASSIGN_OR_RETURN(const std::string message, job.call.Text("message", ""));
  ASSIGN_OR_RETURN(const bool show_op, job.call.Flag("show_op", false));
  ASSIGN_OR_RETURN(const bool show_name, job.call.Flag("show_name", false));
  ASSIGN_OR_RETURN(const int64_t first_n, job.call.Integer("first_n", -1));
  ASSIGN_OR_RETURN(const int64_t summarize, job.call.Integer("summarize", 1024));
  const std::vector<std::string> ops = job.call.All("op");
  const std::vector<std::string> prefixes = job.call.All("prefix");
  inference::InferTypesWherePossible(job.graph);
  for (const Node* node : job.graph.nodes()) {
    const auto starts_name = [&](const std::string& prefix) { return node->name().starts_with(prefix); };
    if (node->uses().empty() || (!ops.empty() && std::count(ops.begin(), ops.end(), node->op()) == 0)) continue;
    if (!prefixes.empty() && std::none_of(prefixes.begin(), prefixes.end(), starts_name)) continue;
    const std::string name = node->name() + "__print__";
    const std::string text = (show_op ? ";" + node->op() + ";" : "") + (show_name ? ";" + name + ";" : "") + message;
    InsertPrint(job, *node, {{"message", text}, {"first_n", first_n}, {"summarize", summarize}}, name);
  }
  return absl::OkStatus();
}

absl::Status ObfuscateNames(Job& job) {
  std::set<std::string> kept;
  for (const Node* node : job.Endpoints()) kept.insert(node->name());
  NewNames new_names;
  size_t number = 0;
  for (const Node* node : job.graph.nodes()) {
    if (kept.contains(node->name())) continue;
    while (kept.contains(InBase62(number))) ++number;
    new_names[node->name()] = InBase62(number++);
  }
  return Rebuild(job.graph, job.graph.nodes(), new_names);
}

absl::Status RemoveAttribute(Job& job) {
  ASSIGN_OR_RETURN(const std::string name, job.call.Text("attribute_name"));
  ASSIGN_OR_RETURN(const std::vector<const Node*> nodes, NodesOfNamedOp(job));
  for (const Node* node : nodes) job.graph.EraseAttr(*node, name);
  return absl::OkStatus();
}

absl::Status RemoveControlDependencies(Job& job) {
  for (const Node* node : job.graph.nodes()) job.graph.ClearControlInputs(*node);
  return absl::OkStatus();
}

absl::Status RemoveDevice(Job& job) {
  for (const Node* node : job.graph.nodes()) job.graph.SetDevice(*node, "");
  return absl::OkStatus();
}

absl::Status RenameAttribute(Job& job) {
  ASSIGN_OR_RETURN(const std::string old_name, job.call.Text("old_attribute_name"));
  ASSIGN_OR_RETURN(const std::string new_name, job.call.Text("new_attribute_name"));
  ASSIGN_OR_RETURN(const std::vector<const Node*> nodes, NodesOfNamedOp(job));
  for (const Node* node : nodes) {
    if (!node->attrs().contains(old_name) || old_name == new_name) continue;
    job.graph.SetAttr(*node, new_name, node->attrs().at(old_name));
    job.graph.EraseAttr(*node, old_name);
  }
  return absl::OkStatus();
}

absl::Status RenameNode(Job& job) {
  ASSIGN_OR_RETURN(const std::string old_name, job.call.Text("old_node_name"));
  ASSIGN_OR_RETURN(const std::string new_name, job.call.Text("new_node_name"));
  ASSIGN_OR_RETURN(const Value value, job.graph.FindValue(old_name));
  return Rebuild(job.graph, job.graph.nodes(), {{value.node->name(), new_name}});
}

absl::Status RenameOp(Job& job) {
  ASSIGN_OR_RETURN(const std::string old_op, job.call.Text("old_op_name"));
  ASSIGN_OR_RETURN(const std::string new_op, job.call.Text("new_op_name"));
  for (const Node* node : job.graph.nodes()) {
    if (node->Is(old_op)) job.graph.SetOp(*node, new_op);
  }
  return absl::OkStatus();
}

absl::Status SetDevice(Job& job) {
  ASSIGN_OR_RETURN(const std::string device, job.call.Text("device", ""));
  ASSIGN_OR_RETURN(const bool if_default, job.call.Flag("if_default", false));
  for (const Node* node : job.graph.nodes()) {
    if (!if_default || node->info().device.empty()) job.graph.SetDevice(*node, device);
  }
  return absl::OkStatus();
}

absl::Status SortByExecutionOrder(Job& job) { return Rebuild(job.graph, TopologicalOrder(job.graph), {}); }

}  // namespace quantize::transform_graph
