#include "passes/qat/state.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/match.h"
#include "passes/inference/data_flow.h"
#include "passes/qat/builder.h"
#include "passes/qat/training_graph.h"
#include "rewriter/formats/restorations.h"

namespace quantize::qat {
namespace {

// The nodes of one tf.train.Saver. It has a writer for each shard.
struct SaverNodes {
  const Node* filename = nullptr;
  std::vector<const Node*> writers;
  std::vector<Restoration> restorations;
};

// Writers and readers get the name of their file, or of their shard, from the tensor that Saver feeds.
const Node* FilenameOf(const Node& node) {
  const Node* source = node.input(0).node;
  for (int i = 0; i < 8 && source != nullptr && source->IsAnyOf({"ShardedFilename", "StringJoin", "Identity"}); ++i) {
    source = source->input(0).node;
  }
  return source;
}

// Those that restore the most variables come first.
std::vector<SaverNodes> FindSavers(const Graph& graph) {
  std::map<int, SaverNodes> by_filename;
  const auto saver_of = [&](const Node& node) -> SaverNodes& {
    const Node* filename = FilenameOf(node);
    SaverNodes& saver = by_filename[filename != nullptr ? filename->id() : -1];
    saver.filename = filename;
    return saver;
  };
  for (const Node* node : graph.nodes()) {
    const bool lists_tensors = node->input(1).constant() != nullptr && node->input(2).constant() != nullptr;
    if (node->IsAnyOf({"SaveV2", "SaveSlices"}) && lists_tensors) saver_of(*node).writers.push_back(node);
  }
  for (const Restoration& restoration : FindRestorations(graph))
    saver_of(*restoration.reader).restorations.push_back(restoration);
  std::vector<SaverNodes> savers;
  for (auto& entry : by_filename) {
    if (!entry.second.writers.empty() && !entry.second.restorations.empty()) savers.push_back(std::move(entry.second));
  }
  std::stable_sort(savers.begin(), savers.end(),
                   [](const auto& a, const auto& b) { return a.restorations.size() > b.restorations.size(); });
  return savers;
}

// Whatever groups `member` groups `newcomer` too.
void JoinGroups(Graph& graph, const Node& member, const Node& newcomer) {
  for (const Node* group : std::vector(member.control_outputs())) {
    if (group->Is("NoOp")) graph.AddControlEdge(newcomer, *group);
  }
}

void ExtendWriter(Graph& graph, const Node& writer, const std::vector<const NewVariable*>& variables) {
  const absl::string_view types_attr = writer.Is("SaveV2") ? "dtypes" : "T";
  auto types = writer.attr<std::vector<DType>>(types_attr);
  std::vector<Value> inputs = writer.inputs();
  for (const NewVariable* variable : variables) {
    types.push_back(variable->value.dtype());
    inputs.push_back(graph.FindValue(variable->info.snapshot_name).value());
  }
  Builder builder(graph, writer, "quantize");
  for (const int index : {1, 2}) {
    const Tensor& old = *inputs[index].constant();
    std::vector<std::string> strings;
    if (old.dtype() == DType::kString) strings.assign(old.data<std::string>(), old.data<std::string>() + old.size());
    for (const NewVariable* variable : variables) strings.push_back(index == 1 ? variable->node->name() : "");
    inputs[index] = builder.Const(index == 1 ? "tensor_names" : "shape_and_slices", Tensor::Vector(strings));
  }
  graph.SetInputs(writer, std::move(inputs));
  graph.SetAttr(writer, types_attr, std::move(types));
}

void AddRestoration(Graph& graph, const NewVariable& variable, const Restoration& like) {
  const std::string scope = variable.node->name() + "/restore";
  Builder reading(graph, scope, like.reader->info().device);
  const Value names = reading.Const("tensor_names", Tensor::Vector<std::string>({variable.node->name()}));
  const Value slices = reading.Const("shape_and_slices", Tensor::Vector<std::string>({""}));
  const Value restored = reading.Named("RestoreV2", "RestoreV2", {like.reader->input(0), names, slices},
                                       {{"dtypes", std::vector{variable.value.dtype()}}});
  JoinGroups(graph, *like.step, Builder(graph, *variable.node, "restore").Assign("", *variable.node, restored));
}

void ExtendSaver(Graph& graph, const SaverNodes& saver, const std::vector<NewVariable>& variables) {
  // A variable without a neighbour gets index 0, the first of each.
  absl::flat_hash_map<const Node*, size_t> writer_of;
  absl::flat_hash_map<const Node*, size_t> restoration_of;
  for (size_t i = 0; i < saver.writers.size(); ++i) {
    for (const Value input : saver.writers[i]->inputs()) writer_of[VariableBehind(input)] = i;
  }
  for (size_t i = 0; i < saver.restorations.size(); ++i) restoration_of[saver.restorations[i].variable] = i;
  std::vector<std::vector<const NewVariable*>> additions(saver.writers.size());
  for (const NewVariable& variable : variables) {
    additions[writer_of[variable.neighbour]].push_back(&variable);
    AddRestoration(graph, variable, saver.restorations[restoration_of[variable.neighbour]]);
  }
  for (size_t i = 0; i < additions.size(); ++i) {
    if (!additions[i].empty()) ExtendWriter(graph, *saver.writers[i], additions[i]);
  }
}

// The last of the nodes that wait for `node` and satisfy `belongs`.
const Node& LastWaiter(const Node& node, NodePredicate belongs) {
  const Node* last = &node;
  for (bool moved = true; moved;) {
    const std::vector<const Node*>& waiters = last->control_outputs();
    const auto next =
        std::find_if(waiters.begin(), waiters.end(), [&](const Node* waiter) { return belongs(*waiter); });
    moved = next != waiters.end();
    if (moved) last = *next;
  }
  return *last;
}

Saver DescribeSaver(const SaverNodes& saver) {
  const Node& saved = LastWaiter(
      *saver.writers.front(), [](const Node& node) { return node.IsAnyOf({"Identity", "Pack", "ShardedFilespec"}); });
  const Node& restored = LastWaiter(*saver.restorations.front().step, [](const Node& node) { return node.Is("NoOp"); });
  return {saver.filename->name() + ":0", saved.name() + ":0", restored.name()};
}

std::optional<VariableInfo> DescribeVariable(const Node& variable) {
  const Node* initializer = InitializerOf(variable);
  const std::vector<const Node*> readers = variable.output().readers();
  const auto snapshot = std::find_if(readers.begin(), readers.end(),
                                     [](const Node* node) { return node->IsAnyOf({"Identity", "ReadVariableOp"}); });
  if (initializer == nullptr || snapshot == readers.end()) return std::nullopt;
  const Value initial = initializer->input(1);
  return VariableInfo{variable.name() + ":0", absl::StrCat(initial.node->name(), ":", initial.port),
                      initializer->name(), (*snapshot)->name() + ":0", variable.Is("VarHandleOp")};
}

}  // namespace

NewVariable AddVariable(Graph& graph, const std::string& name, Tensor value, const Node* neighbour) {
  const bool is_resource = neighbour != nullptr && neighbour->Is("VarHandleOp");
  const std::string unique = graph.UniqueName(name);
  NodeInfo info{
      unique, is_resource ? "VarHandleOp" : "VariableV2", {{"dtype", value.dtype()}, {"shape", Shape(value.dims())}}};
  if (is_resource) info.attrs["shared_name"] = unique;
  if (neighbour != nullptr) info.device = neighbour->info().device;
  const Node& variable = graph.Add(std::move(info));

  Builder builder(graph, unique, variable.info().device);
  const Node& initializer = builder.Assign("", variable, builder.Const("initial_value", value));
  builder.Read(variable);
  if (const Node* like = neighbour != nullptr ? InitializerOf(*neighbour) : nullptr)
    JoinGroups(graph, *like, initializer);
  return {&variable, std::move(value), neighbour, DescribeVariable(variable).value()};
}

void AddToSavers(Model& model, const std::vector<NewVariable>& variables) {
  const std::vector<SaverNodes> savers = FindSavers(model.graph);
  for (const SaverNodes& saver : savers) {
    const bool is_own = model.meta.saver && model.meta.saver->filename_tensor_name == saver.filename->name() + ":0";
    if (is_own || saver.restorations.size() == savers.front().restorations.size())
      ExtendSaver(model.graph, saver, variables);
  }
}

MetaInfo DescribeTrainingGraph(const Graph& graph, const std::vector<const Node*>& layers) {
  MetaInfo meta;
  const std::vector<SaverNodes> savers = FindSavers(graph);
  NodeSet is_global(graph, savers.empty());
  if (!savers.empty()) {
    meta.saver = DescribeSaver(savers.front());
    for (const Restoration& restoration : savers.front().restorations) is_global[*restoration.variable] = true;
  }
  const NodeSet after_layer = Descendants(graph, layers);
  const bool has_optimizer = !FindTrainSteps(graph, layers).empty();
  for (const Node* variable : inference::NodesWhere(graph, inference::IsVariable)) {
    std::optional<VariableInfo> info = DescribeVariable(*variable);
    if (!info) continue;
    bool is_applied = false;
    bool is_used = false;
    bool is_statistic = false;
    for (const Node* reader : ReadersOfVariable(*variable)) {
      const bool writes = inference::IsUpdate(*reader) && VariableBehind(reader->input(0)) == variable;
      is_applied |= writes && absl::StrContains(reader->op(), "Apply");
      is_used |= !inference::IsUpdate(*reader) && !reader->op().starts_with("Save") &&
                 !absl::StrContains(reader->op(), "Initialized");
      if (!writes || !after_layer[*reader]) continue;
      is_statistic = true;
      if (!has_optimizer) meta.collections["update_ops"].names.push_back(reader->name());
    }
    info->trainable =
        has_optimizer ? is_applied : is_used && !is_statistic && IsFloating(variable->attr<DType>("dtype"));
    meta.collections[is_global[*variable] ? "variables" : "local_variables"].variables.push_back(*info);
    if (info->trainable) meta.collections["trainable_variables"].variables.push_back(*info);
  }
  return meta;
}

}  // namespace quantize::qat
