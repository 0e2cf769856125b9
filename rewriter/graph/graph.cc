#include "rewriter/graph/graph.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/numbers.h"
#include "rewriter/graph/suggestions.h"

namespace quantize {

struct Graph::NameIndex {
  absl::flat_hash_map<std::string, const Node*> nodes;
  // Where the search for a free suffix goes on, so that many nodes of one name take linear time.
  absl::flat_hash_map<std::string, int> last_suffix;
};

Graph::Graph() : names_(std::make_unique<NameIndex>()) {}
Graph::Graph(Graph&&) noexcept = default;
Graph& Graph::operator=(Graph&&) noexcept = default;
Graph::~Graph() = default;

absl::StatusOr<Graph> Graph::FromSpecs(std::vector<NodeSpec> specs) {
  Graph graph;
  for (NodeSpec& spec : specs) {
    if (spec.info.name.empty() || spec.info.op.empty()) {
      return InvalidArgument("node number %d ('%s') lacks a name or an op; export the graph again", graph.size() + 1,
                             spec.info.name);
    }
    if (graph.Find(spec.info.name) != nullptr) {
      return InvalidArgument("two nodes are named '%s'; rename one of them", spec.info.name);
    }
    graph.Add(std::move(spec.info));
  }
  for (size_t i = 0; i < specs.size(); ++i) {
    const Node& node = *graph.nodes_[i];
    std::vector<Value> inputs;
    for (const std::string& input : specs[i].inputs) {
      const bool is_control = input.starts_with('^');
      const auto [name, port] = SplitValueName(absl::string_view(input).substr(is_control ? 1 : 0));
      const Node* producer = graph.Find(name);
      if (producer == nullptr) {
        return InvalidArgument("%s reads '%s', which is not in the graph; add that node or export the whole graph",
                               node.label(), input);
      }
      if (is_control) {
        graph.AddControlEdge(*producer, node);
      } else {
        inputs.push_back({producer, port});
      }
    }
    graph.SetInputs(node, std::move(inputs));
  }
  return graph;
}

Graph Graph::Clone() const {
  Graph copy;
  std::vector<const Node*> twins(id_limit());
  const auto twin_of = [&](Value value) { return Value{twins[value.node->id()], value.port}; };
  const std::vector<const Node*> originals = nodes();
  for (const Node* node : originals) twins[node->id()] = &copy.Add(node->info());
  for (const Node* node : originals) {
    const Node& twin = *twins[node->id()];
    std::vector<Value> inputs = node->inputs();
    std::transform(inputs.begin(), inputs.end(), inputs.begin(), twin_of);
    copy.SetInputs(twin, std::move(inputs));
    copy.SetOutputTypes(twin, node->output_types());
    for (const Node* control : node->control_inputs()) copy.AddControlEdge(*twins[control->id()], twin);
  }
  for (const Node* input : inputs_) copy.inputs_.push_back(twins[input->id()]);
  std::vector<Output> outputs = outputs_;
  for (Output& output : outputs) output.value = twin_of(output.value);
  copy.SetOutputs(std::move(outputs));
  copy.header_ = header_;
  return copy;
}

std::vector<const Node*> Graph::nodes() const {
  std::vector<const Node*> live;
  live.reserve(size());
  for (const std::unique_ptr<Node>& node : nodes_) {
    if (!node->removed_) live.push_back(node.get());
  }
  return live;
}

int Graph::size() const { return static_cast<int>(names_->nodes.size()); }

const Node* Graph::Find(absl::string_view name) const {
  const auto found = names_->nodes.find(name);
  return found == names_->nodes.end() ? nullptr : found->second;
}

absl::StatusOr<Value> Graph::FindValue(absl::string_view name) const {
  const auto [node_name, port] = SplitValueName(name);
  if (const Node* node = Find(node_name)) return node->output(port);
  return absl::NotFoundError(absl::StrFormat(
      "the graph has no node named '%s'; %s", node_name,
      DidYouMean(node_name, NodeNames(*this), "`quantize inspect` shows the likely inputs and outputs")));
}

const Function* Graph::FindFunction(absl::string_view name) const {
  for (const auto& function : header_.functions) {
    if (function->name == name) return function.get();
  }
  return nullptr;
}

std::string Graph::UniqueName(absl::string_view name) const {
  std::string unique(name);
  if (Find(unique) == nullptr) return unique;
  int& suffix = names_->last_suffix[unique];
  while (Find(unique) != nullptr) unique = absl::StrCat(name, "_", ++suffix);
  return unique;
}

std::vector<Value> Graph::output_values() const {
  std::vector<Value> values;
  for (const Output& output : outputs_) values.push_back(output.value);
  return values;
}

void Graph::SetOutputs(std::vector<Output> outputs) {
  for (const Output& output : outputs_) Mutable(*output.value.node).fetched_ports_.clear();
  outputs_ = std::move(outputs);
  for (const Output& output : outputs_) Mutable(*output.value.node).fetched_ports_.push_back(output.value.port);
}

const Node& Graph::Add(NodeInfo info, std::vector<Value> inputs) {
  return Adopt(std::make_unique<Node>(std::move(info), std::move(inputs)));
}

const Node& Graph::Adopt(std::unique_ptr<Node> node) {
  node->id_ = id_limit();
  node->info_.name = UniqueName(node->name());
  names_->nodes.emplace(node->name(), node.get());
  SetInputs(*node, std::exchange(node->inputs_, {}));
  return *nodes_.emplace_back(std::move(node));
}

const Node& Graph::AddConst(absl::string_view name, Tensor value) {
  TensorType type{value.dtype(), value.dims()};
  const Node& node = Add({std::string(name), "Const", ConstAttrs(std::move(value))});
  SetOutputTypes(node, {std::move(type)});
  return node;
}

void Graph::Remove(const std::vector<const Node*>& nodes) {
  for (const Node* node : nodes) {
    if (node->removed_) continue;
    SetInputs(*node, {});
    ClearControlInputs(*node);
    while (!node->control_outputs_.empty()) RemoveControlEdge(*node, *node->control_outputs_.back());
    names_->nodes.erase(node->name());
    Mutable(*node).info_.attrs.clear();
    Mutable(*node).removed_ = true;
  }
}

void Graph::Link(Node& reader, int index) {
  std::vector<Use>& uses = Mutable(*reader.inputs_[index].node).uses_;
  reader.use_positions_[index] = static_cast<int>(uses.size());
  uses.push_back({&reader, index});
}

void Graph::Unlink(Node& reader, int index) {
  std::vector<Use>& uses = Mutable(*reader.inputs_[index].node).uses_;
  const int position = reader.use_positions_[index];
  uses[position] = uses.back();
  Mutable(*uses[position].reader).use_positions_[uses[position].index] = position;
  uses.pop_back();
}

void Graph::SetInput(const Node& node, int index, Value value) {
  Unlink(Mutable(node), index);
  Mutable(node).inputs_[index] = value;
  Link(Mutable(node), index);
}

void Graph::SetInputs(const Node& node, std::vector<Value> inputs) {
  Node& reader = Mutable(node);
  for (int i = 0; i < reader.num_inputs(); ++i) Unlink(reader, i);
  reader.inputs_ = std::move(inputs);
  reader.use_positions_.resize(reader.inputs_.size());
  for (int i = 0; i < reader.num_inputs(); ++i) Link(reader, i);
}

void Graph::ReplaceUses(Value from, Value to) {
  for (const Use& use : std::vector(from.node->uses_)) {
    if (use.reader->input(use.index) == from) SetInput(*use.reader, use.index, to);
  }
  if (!from.is_graph_output()) return;
  std::vector<Output> outputs = outputs_;
  for (Output& output : outputs) {
    if (output.value == from) output.value = to;
  }
  SetOutputs(std::move(outputs));
}

void Graph::AddControlEdge(const Node& from, const Node& to) {
  const auto contains = [](const auto& nodes, const Node& node) { return std::ranges::contains(nodes, &node); };
  const bool exists = from.control_outputs_.size() < to.control_inputs_.size() ? contains(from.control_outputs_, to)
                                                                               : contains(to.control_inputs_, from);
  if (exists) return;
  Mutable(from).control_outputs_.push_back(&to);
  Mutable(to).control_inputs_.push_back(&from);
}

void Graph::RemoveControlEdge(const Node& from, const Node& to) {
  std::erase(Mutable(from).control_outputs_, &to);
  std::erase(Mutable(to).control_inputs_, &from);
}

void Graph::ClearControlInputs(const Node& node) {
  for (const Node* from : node.control_inputs_) std::erase(Mutable(*from).control_outputs_, &node);
  Mutable(node).control_inputs_.clear();
}

void Graph::Rename(const Node& node, std::string name) {
  if (node.name() == name) return;
  if (const Node* holder = Find(name)) Rename(*holder, UniqueName(name));
  names_->nodes.erase(node.name());
  names_->nodes.emplace(name, &node);
  Mutable(node).info_.name = std::move(name);
}

void Graph::SetOp(const Node& node, std::string op) { Mutable(node).info_.op = std::move(op); }

void Graph::SetDevice(const Node& node, std::string device) { Mutable(node).info_.device = std::move(device); }

void Graph::SetAttr(const Node& node, absl::string_view name, Attr value) {
  Mutable(node).info_.attrs.insert_or_assign(std::string(name), std::move(value));
}

void Graph::EraseAttr(const Node& node, absl::string_view name) { Mutable(node).info_.attrs.erase(std::string(name)); }

void Graph::Redefine(const Node& node, std::string op, Attrs attrs, std::vector<Value> inputs) {
  Mutable(node).info_ = {node.name(), std::move(op), std::move(attrs), node.info().device};
  SetInputs(node, std::move(inputs));
  ClearControlInputs(node);
}

void Graph::SetOutputTypes(const Node& node, std::vector<TensorType> types) {
  Mutable(node).output_types_ = std::move(types);
}

Attrs ConstAttrs(Tensor value) {
  Attrs attrs{{"dtype", value.dtype()}};
  attrs.emplace("value", std::move(value));
  return attrs;
}

std::pair<absl::string_view, int> SplitValueName(absl::string_view name) {
  const size_t colon = name.rfind(':');
  int port = 0;
  if (colon == absl::string_view::npos || !absl::SimpleAtoi(name.substr(colon + 1), &port) || port < 0) {
    return {name, 0};
  }
  return {name.substr(0, colon), port};
}

}  // namespace quantize
