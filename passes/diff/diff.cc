#include "passes/diff.h"

#include <algorithm>

#include "passes/diff/subject.h"

namespace quantize {
namespace diff {
namespace {

using Functions = std::vector<const Function*>;

// TensorFlow 2 ends a function's name with a counter, which moves whenever anything was traced before it. Functions
// are therefore grouped by the rest of their name, in the order of that counter.
std::map<std::string, Functions> FunctionsByStem(const Graph& graph) {
  std::map<std::string, Functions> groups;
  for (const auto& function : graph.header().functions) {
    groups[function->name.substr(0, function->name.find_last_not_of("0123456789") + 1)].push_back(function.get());
  }
  for (auto& [stem, group] : groups) {
    std::sort(group.begin(), group.end(), [](const Function* a, const Function* b) {
      return a->name.size() != b->name.size() ? a->name.size() < b->name.size() : a->name < b->name;
    });
  }
  return groups;
}

// Null stands for a function that one graph lacks.
std::vector<std::pair<const Function*, const Function*>> PairFunctions(const Graph& before, const Graph& after) {
  std::map<std::string, Functions> first = FunctionsByStem(before);
  std::map<std::string, Functions> second = FunctionsByStem(after);
  for (const auto& [stem, group] : second) first.try_emplace(stem);
  std::vector<std::pair<const Function*, const Function*>> pairs;
  for (auto& [stem, a] : first) {
    Functions& b = second[stem];
    a.resize(std::max(a.size(), b.size()));
    b.resize(a.size());
    for (size_t i = 0; i < a.size(); ++i) pairs.emplace_back(a[i], b[i]);
  }
  return pairs;
}

Change WholeFunction(Change::Kind kind, const Function& function) {
  const char sign = kind == Change::Kind::kAdded ? '+' : '-';
  return {kind, function.name, "", {absl::StrFormat("%cfunction of %d nodes", sign, function.nodes.size())}};
}

GraphDiff CompareWithFunctions(const Subject& before, const Subject& after, const DiffOptions& options) {
  const auto functions = PairFunctions(before.graph, after.graph);
  FunctionNames names;
  for (const auto& [a, b] : functions) {
    if (a != nullptr && b != nullptr) names[a->name] = b->name;
  }
  GraphDiff diff;
  CompareSubjects(before, after, names, options, diff);
  for (const auto& [a, b] : functions) {
    if (a == nullptr || b == nullptr) {
      diff.changes.push_back(a == nullptr ? WholeFunction(Change::Kind::kAdded, *b)
                                          : WholeFunction(Change::Kind::kRemoved, *a));
      continue;
    }
    const size_t earlier = diff.changes.size();
    CompareSubjects(SubjectOf(*a), SubjectOf(*b), names, options, diff);
    for (size_t i = earlier; i < diff.changes.size(); ++i) diff.changes[i].function = b->name;
  }
  return diff;
}

// A graph as read from a GraphDef declares neither inputs nor outputs, and then says nothing against the other's.
Subject SubjectBeside(const Graph& graph, const Graph& other) {
  Subject subject{graph.Clone()};
  if (graph.outputs().empty() || other.outputs().empty()) return subject;
  subject.facts = {"inputs", "outputs"};
  for (const Node* input : graph.inputs()) absl::StrAppend(&subject.facts[0], " ", input->name());
  for (const Output& output : graph.outputs()) {
    absl::StrAppend(&subject.facts[1], " ", output.name,
                    output.name == output.value.name() ? "" : "=" + output.value.name());
  }
  return subject;
}

void AddSignatures(const MetaInfo& meta, Subject& subject) {
  for (const auto& [key, signature] : meta.signatures) {
    for (const auto* entries : {&signature.inputs, &signature.outputs}) {
      for (const Signature::Entry& entry : *entries) {
        subject.facts.push_back(absl::StrFormat("signature %s: %s %s is %s %s", key,
                                                entries == &signature.inputs ? "input" : "output", entry.key,
                                                entry.tensor_name, ToString(entry.type)));
      }
    }
  }
}

std::vector<const Node*> VariablesOf(const Graph& graph) {
  std::vector<const Node*> variables = graph.nodes();
  std::erase_if(variables, [](const Node* node) { return !node->IsAnyOf({"Variable", "VariableV2", "VarHandleOp"}); });
  return variables;
}

// Gives each variable that the checkpoint holds the attribute "value".
absl::Status AttachValues(const Model& model, const std::filesystem::path& prefix, Graph& graph) {
  ASSIGN_OR_RETURN(const std::unique_ptr<Checkpoint> checkpoint, Checkpoint::Open(prefix));
  for (const Node* variable : VariablesOf(model.graph)) {
    const absl::StatusOr<VariableSource> source = LocateVariable(model, *checkpoint, *variable);
    // The checkpoint may be that of the other model, if the two share a folder.
    if (!source.ok()) continue;
    ASSIGN_OR_RETURN(Tensor value, checkpoint->Read(source->key, source->slice));
    graph.SetAttr(*graph.Find(variable->name()), "value", std::move(value));
  }
  return absl::OkStatus();
}

std::optional<std::filesystem::path> CheckpointBeside(const Model& model) {
  return model.path.empty() ? std::nullopt : FindCheckpoint(model.path).value_or(std::nullopt);
}

}  // namespace

absl::StatusOr<GraphDiff> DiffListings(absl::string_view before, absl::string_view after, const DiffOptions& options) {
  ASSIGN_OR_RETURN(const Subject first, ParseListing(before));
  ASSIGN_OR_RETURN(const Subject second, ParseListing(after));
  return CompareWithFunctions(first, second, options);
}

}  // namespace diff

GraphDiff DiffGraphs(const Graph& before, const Graph& after, const DiffOptions& options) {
  return diff::CompareWithFunctions(diff::SubjectBeside(before, after), diff::SubjectBeside(after, before), options);
}

absl::StatusOr<GraphDiff> DiffModels(const Model& before, const Model& after, const DiffOptions& options) {
  diff::Subject first = diff::SubjectBeside(before.graph, after.graph);
  diff::Subject second = diff::SubjectBeside(after.graph, before.graph);
  if (before.container != Container::kGraphDef && after.container != Container::kGraphDef) {
    diff::AddSignatures(before.meta, first);
    diff::AddSignatures(after.meta, second);
  }
  std::vector<std::string> notes;
  if (!diff::VariablesOf(before.graph).empty() && !diff::VariablesOf(after.graph).empty()) {
    const auto first_checkpoint = diff::CheckpointBeside(before);
    const auto second_checkpoint = diff::CheckpointBeside(after);
    if (first_checkpoint && second_checkpoint) {
      RETURN_IF_ERROR(diff::AttachValues(before, *first_checkpoint, first.graph));
      RETURN_IF_ERROR(diff::AttachValues(after, *second_checkpoint, second.graph));
    } else {
      notes.emplace_back("Did not compare the values of variables: that needs a checkpoint beside each model.");
    }
  }
  GraphDiff result = diff::CompareWithFunctions(first, second, options);
  result.notes = std::move(notes);
  return result;
}

}  // namespace quantize
