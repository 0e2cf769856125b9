#include "rewriter/graph/node.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace quantize {

std::string Value::name() const { return port == 0 ? node->name() : absl::StrCat(node->name(), ":", port); }

const TensorType& Value::type() const {
  static const TensorType& unknown = *new TensorType;
  return node != nullptr && port < static_cast<int>(node->output_types_.size()) ? node->output_types_[port] : unknown;
}

const Tensor* Value::constant() const {
  return node != nullptr && node->Is("Const") ? node->find_attr<Tensor>("value") : nullptr;
}

std::vector<const Node*> Value::readers() const {
  std::vector<const Node*> readers;
  for (const Use& use : node->uses()) {
    if (use.reader->input(use.index).port == port) readers.push_back(use.reader);
  }
  return readers;
}

const Node* Value::sole_reader() const {
  if (is_graph_output()) return nullptr;
  const Node* reader = nullptr;
  for (const Use& use : node->uses()) {
    if (use.reader->input(use.index).port != port) continue;
    if (reader != nullptr) return nullptr;
    reader = use.reader;
  }
  return reader;
}

bool Value::is_graph_output() const { return std::ranges::contains(node->fetched_ports_, port); }

Node::Node(NodeInfo info, std::vector<Value> inputs) : info_(std::move(info)), inputs_(std::move(inputs)) {}
Node::~Node() = default;

std::string Node::label() const { return absl::StrCat("node '", name(), "' (", op(), ")"); }

bool Node::IsAnyOf(std::initializer_list<absl::string_view> ops) const { return std::ranges::contains(ops, info_.op); }

}  // namespace quantize
