#pragma once

#include <initializer_list>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "rewriter/graph/attr.h"
#include "rewriter/graph/tensor_type.h"

namespace quantize {

class Node;

// One output of a node.
struct Value {
  const Node* node = nullptr;
  int port = 0;

  explicit operator bool() const { return node != nullptr; }
  bool operator==(const Value&) const = default;
  template <class Hash>
  friend Hash AbslHashValue(Hash hash, const Value& value) {
    return Hash::combine(std::move(hash), value.node, value.port);
  }

  // "node" for port 0, else "node:port".
  std::string name() const;
  // Unknown until InferTypes has run.
  const TensorType& type() const;
  DType dtype() const { return type().dtype; }
  const Shape& shape() const { return type().shape; }
  // The tensor of a Const node, else null.
  const Tensor* constant() const;
  // The nodes that read this value, once for each input that does.
  std::vector<const Node*> readers() const;
  // The reader, if exactly one input reads this value and it is not an output of the graph; else null.
  const Node* sole_reader() const;
  bool is_graph_output() const;
};

// Input `index` of `reader`.
struct Use {
  const Node* reader;
  int index;

  bool operator==(const Use&) const = default;
};

// A node's own data, without its edges.
struct NodeInfo {
  std::string name;
  std::string op;
  Attrs attrs;
  std::string device;
  // The rest of the NodeDef, serialized: debug information and fields that we do not know.
  std::string extra_fields;
};

// Nodes are handed out as const; their Graph makes every change, so that the edges stay in step.
class Node {
 public:
  Node(NodeInfo info, std::vector<Value> inputs);
  ~Node();

  // Dense and stable: below Graph::id_limit(), and never reused.
  int id() const { return id_; }
  const NodeInfo& info() const { return info_; }
  const std::string& name() const { return info_.name; }
  const std::string& op() const { return info_.op; }
  const Attrs& attrs() const { return info_.attrs; }
  // "node 'name' (Op)", for messages.
  std::string label() const;

  bool Is(absl::string_view op) const { return info_.op == op; }
  bool IsAnyOf(std::initializer_list<absl::string_view> ops) const;

  template <class T>
  const T* find_attr(absl::string_view name) const {
    return FindAttr<T>(info_.attrs, name);
  }
  template <class T>
  T attr(absl::string_view name, std::type_identity_t<T> fallback = T()) const {
    const T* value = find_attr<T>(name);
    return value != nullptr ? *value : fallback;
  }

  const std::vector<Value>& inputs() const { return inputs_; }
  int num_inputs() const { return static_cast<int>(inputs_.size()); }
  // A null Value, of unknown type and not constant, if there is no such input.
  Value input(int index) const { return index >= 0 && index < num_inputs() ? inputs_[index] : Value{}; }
  Value output(int port = 0) const { return {this, port}; }
  const std::vector<TensorType>& output_types() const { return output_types_; }

  // The data edges that leave this node, from any port.
  const std::vector<Use>& uses() const { return uses_; }
  const std::vector<const Node*>& control_inputs() const { return control_inputs_; }
  const std::vector<const Node*>& control_outputs() const { return control_outputs_; }
  bool is_graph_output() const { return !fetched_ports_.empty(); }
  // One data edge leaves this node, and nothing else depends on it.
  bool HasSingleUse() const { return uses_.size() == 1 && control_outputs_.empty() && !is_graph_output(); }
  // A removed node stays allocated as long as its graph, so that work lists may hold on to it.
  bool is_removed() const { return removed_; }

 private:
  friend class Graph;
  friend struct Value;

  int id_ = -1;
  bool removed_ = false;
  NodeInfo info_;
  std::vector<Value> inputs_;
  std::vector<const Node*> control_inputs_;
  std::vector<TensorType> output_types_;
  std::vector<Use> uses_;
  // Where each input stands in its producer's uses_, so that an edge is cut in constant time.
  std::vector<int> use_positions_;
  std::vector<const Node*> control_outputs_;
  std::vector<int> fetched_ports_;
};

}  // namespace quantize
