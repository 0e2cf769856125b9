#include "rewriter/formats/model.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "rewriter/formats/checkpoint/slice.h"
#include "rewriter/formats/checkpoint/versions.h"
#include "rewriter/formats/files.h"
#include "rewriter/formats/restorations.h"

namespace quantize {
namespace {

namespace fs = std::filesystem;

// A body whose first nodes are the arguments. It is faithful for ops with one output or one list of them, as savers
// use.
absl::StatusOr<Graph> BodyOf(const Function& function) {
  std::vector<NodeSpec> specs;
  for (const Function::Argument& argument : function.arguments) specs.push_back({{argument.name, "_Arg"}});
  for (const NodeSpec& node : function.nodes) {
    for (std::string& input : specs.emplace_back(node).inputs) {
      const std::vector<std::string> parts = absl::StrSplit(input, ':');
      if (parts.size() > 1) input = parts.size() == 3 ? parts[0] + ":" + parts[2] : parts[0];
    }
  }
  return Graph::FromSpecs(std::move(specs));
}

// TensorFlow 2 restores a SavedModel's variables in a function that is handed all of them.
absl::StatusOr<std::vector<Restoration>> FindAllRestorations(const Graph& graph, const Node* restore_op) {
  std::vector<Restoration> found = FindRestorations(graph);
  const FunctionRef* callee = restore_op != nullptr ? restore_op->find_attr<FunctionRef>("f") : nullptr;
  const Function* function = callee != nullptr ? graph.FindFunction(callee->name) : nullptr;
  if (function == nullptr) return found;
  ASSIGN_OR_RETURN(const Graph body, At("function '" + function->name + "'", BodyOf(*function)));
  for (Restoration& inner : FindRestorations(body)) {
    const Value variable = restore_op->input(inner.variable->id());
    if (inner.variable->Is("_Arg") && variable)
      found.push_back({restore_op, restore_op, variable.node, std::move(inner.source)});
  }
  return found;
}

absl::flat_hash_set<const Node*> WithControlAncestors(const Node* node) {
  absl::flat_hash_set<const Node*> seen;
  for (std::vector<const Node*> pending = {node}; !pending.empty();) {
    const Node* next = pending.back();
    pending.pop_back();
    if (next == nullptr || !seen.insert(next).second) continue;
    pending.append_range(next->control_inputs());
  }
  return seen;
}

absl::Status BindVariables(Model& model) {
  const Node* restore_op =
      model.meta.saver ? model.graph.Find(SplitValueName(model.meta.saver->restore_op_name).first) : nullptr;
  ASSIGN_OR_RETURN(std::vector<Restoration> restorations, FindAllRestorations(model.graph, restore_op));
  const absl::flat_hash_set<const Node*> own_saver = WithControlAncestors(restore_op);
  // Other savers may warm-start a variable from a key that means something else in the model's own checkpoint.
  const auto rank = [&](const Restoration& r) {
    return std::pair(!own_saver.contains(r.step), r.source.key != r.variable->name());
  };
  std::stable_sort(restorations.begin(), restorations.end(),
                   [&](const auto& a, const auto& b) { return rank(a) < rank(b); });
  for (Restoration& restoration : restorations) {
    model.variable_sources[restoration.variable->name()].push_back(std::move(restoration.source));
  }
  return absl::OkStatus();
}

// For a V2 checkpoint's prefix, index or shard, the graph that was saved with it.
std::optional<fs::path> MetaFileOf(const fs::path& path) {
  const std::string name = path.string();
  absl::string_view prefix = WithoutShardSuffix(name);
  std::error_code error;
  const bool is_part = absl::ConsumeSuffix(&prefix, ".index") || absl::ConsumeSuffix(&prefix, ".data");
  const fs::path meta = absl::StrCat(prefix, ".meta");
  return (is_part || !fs::exists(path, error)) && fs::exists(meta, error) ? std::optional(meta) : std::nullopt;
}

std::string SuggestGraphFiles(const fs::path& folder) {
  constexpr size_t kMostNamed = 3;
  std::vector<std::string> found;
  std::error_code error, ignored;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    const fs::path file = entry->is_directory(ignored) ? entry->path() / "saved_model.pb" : entry->path();
    const fs::path extension = file.extension();
    if ((extension == ".pb" || extension == ".pbtxt" || extension == ".meta") && fs::exists(file, ignored))
      found.push_back(file.string());
  }
  std::sort(found.begin(), found.end());
  found.resize(std::min(found.size(), kMostNamed));
  return found.empty() ? "" : ", such as " + absl::StrJoin(found, " or ");
}

absl::Status CheckFit(const Node& variable, const TensorType& saved, absl::string_view slice) {
  ASSIGN_OR_RETURN(const Slice part, ParseSlice(slice, saved.shape.dims()));
  TensorType declared{WithoutRef(variable.attr<DType>("dtype", saved.dtype)), variable.attr<Shape>("shape")};
  // The oldest op cannot tell a scalar from an unknown shape.
  if (variable.Is("Variable") && declared.shape.rank() == 0) declared.shape = {};
  if (declared.dtype == saved.dtype && Unify(declared.shape, part.size)) return absl::OkStatus();
  return InvalidArgument("it is %s, but %s is %s", ToString(TensorType{saved.dtype, part.size}), variable.label(),
                         ToString(declared));
}

}  // namespace

absl::StatusOr<fs::path> FindGraphFile(const fs::path& path) {
  std::error_code error;
  if (!fs::is_directory(path, error)) return MetaFileOf(path).value_or(path);
  for (const char* name : {"saved_model.pb", "saved_model.pbtxt", "graph.pbtxt"}) {
    if (fs::exists(path / name, error)) return path / name;
  }
  if (fs::exists(path / "saved_model.cpb", error)) {
    return Unsupported("%s: this SavedModel is split into chunks; export it without experimental_image_format",
                       path.string());
  }
  const std::optional<fs::path> checkpoint = FindCheckpoint(path).value_or(std::nullopt);
  if (const std::optional<fs::path> meta = checkpoint ? MetaFileOf(IndexOf(*checkpoint)) : std::nullopt) return *meta;
  return InvalidArgument("%s: this folder has no saved_model.pb; name the .pb, .pbtxt or .meta file%s", path.string(),
                         SuggestGraphFiles(path));
}

absl::StatusOr<Model> ReadModel(const fs::path& path) {
  ASSIGN_OR_RETURN(const fs::path file, FindGraphFile(path));
  ASSIGN_OR_RETURN(const std::string bytes, ReadFile(file));
  return ParseModel(bytes, file);
}

absl::StatusOr<Model> ParseModel(absl::string_view bytes, const fs::path& file) {
  ASSIGN_OR_RETURN(MetaGraph parsed, At(file.string(), ParseMetaGraph(bytes)));
  Model model{file, parsed.container, std::move(parsed.graph), std::move(parsed.meta), {}, std::move(parsed.notes)};
  RETURN_IF_ERROR(At(file.string(), BindVariables(model)));
  return model;
}

absl::StatusOr<VariableSource> LocateVariable(const Model& model, const Checkpoint& checkpoint, const Node& variable) {
  constexpr absl::string_view kRemedy = "it may belong to another model; name the right one with --checkpoint";
  const auto bound = model.variable_sources.find(variable.name());
  std::vector<VariableSource> sources;
  if (bound != model.variable_sources.end()) sources = bound->second;
  sources.push_back({variable.name()});
  sources.push_back({variable.attr<std::string>("shared_name")});
  for (const VariableSource& source : sources) {
    if (!checkpoint.Contains(source.key)) continue;
    const absl::Status fit = CheckFit(variable, checkpoint.entries().at(source.key), source.slice);
    if (fit.ok()) return source;
    return InvalidArgument("checkpoint %s has a tensor '%s' that does not fit (%s): %s", checkpoint.prefix().string(),
                           source.key, fit.message(), kRemedy);
  }
  return absl::NotFoundError(absl::StrFormat("checkpoint %s has no tensor '%s' for %s: %s",
                                             checkpoint.prefix().string(), sources.front().key, variable.label(),
                                             kRemedy));
}

absl::StatusOr<Tensor> ReadVariable(const Model& model, const Checkpoint& checkpoint, const Node& variable) {
  ASSIGN_OR_RETURN(const VariableSource source, LocateVariable(model, checkpoint, variable));
  return checkpoint.Read(source.key, source.slice);
}

}  // namespace quantize
