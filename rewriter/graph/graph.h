#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "rewriter/graph/function.h"
#include "rewriter/graph/node.h"
#include "rewriter/graph/status.h"

namespace quantize {

// The name stays while passes replace the value; RestoreOutputNames() makes the two agree again.
struct Output {
  std::string name;
  Value value;
};

// Before this version, a Placeholder's empty shape meant any that was not fully known.
inline constexpr int kFirstProducerWithScalarShapes = 22;

// The parts of a GraphDef beside its nodes.
struct GraphHeader {
  std::vector<std::shared_ptr<const Function>> functions;
  // Absent if the file has no `versions`.
  std::optional<int> producer;
  // The rest of the GraphDef, serialized: gradients, debug information and fields that we do not know.
  std::string extra_fields;
};

class Graph {
 public:
  Graph();
  Graph(Graph&&) noexcept;
  Graph& operator=(Graph&&) noexcept;
  ~Graph();

  // Links nodes by their input names. Fails on a repeated name or a dangling edge.
  static absl::StatusOr<Graph> FromSpecs(std::vector<NodeSpec> specs);
  // Tensors are shared, so this is cheap. Nodes keep their names, not their ids.
  Graph Clone() const;

  // The live nodes in the order they were added. It is a copy, so the graph may be edited while walking it.
  std::vector<const Node*> nodes() const;
  int size() const;
  // The length of a table indexed by Node::id().
  int id_limit() const { return static_cast<int>(nodes_.size()); }
  const Node* Find(absl::string_view name) const;
  // Takes "node" or "node:port". A failure suggests similar names.
  absl::StatusOr<Value> FindValue(absl::string_view name) const;
  const Function* FindFunction(absl::string_view name) const;
  // `name`, or `name_k` if that is taken.
  std::string UniqueName(absl::string_view name) const;

  // The Placeholders that a caller feeds, and the values it fetches. Both are empty in a graph as read from a file.
  const std::vector<const Node*>& inputs() const { return inputs_; }
  const std::vector<Output>& outputs() const { return outputs_; }
  std::vector<Value> output_values() const;
  void SetInputs(std::vector<const Node*> inputs) { inputs_ = std::move(inputs); }
  void SetOutputs(std::vector<Output> outputs);

  const GraphHeader& header() const { return header_; }
  GraphHeader& header() { return header_; }

  // The name is made unique.
  const Node& Add(NodeInfo info, std::vector<Value> inputs = {});
  const Node& Adopt(std::unique_ptr<Node> node);
  const Node& AddConst(absl::string_view name, Tensor value);
  // Cuts the edges into `nodes` and the control edges out of them. Their values must have no other reader.
  void Remove(const std::vector<const Node*>& nodes);

  void SetInput(const Node& node, int index, Value value);
  void SetInputs(const Node& node, std::vector<Value> inputs);
  // Moves every reader of `from`, and the graph's outputs, to `to`.
  void ReplaceUses(Value from, Value to);
  void AddControlEdge(const Node& from, const Node& to);
  void RemoveControlEdge(const Node& from, const Node& to);
  void ClearControlInputs(const Node& node);

  // A node that already has the name gives way.
  void Rename(const Node& node, std::string name);
  void SetOp(const Node& node, std::string op);
  void SetDevice(const Node& node, std::string device);
  void SetAttr(const Node& node, absl::string_view name, Attr value);
  void EraseAttr(const Node& node, absl::string_view name);
  // Turns a node into another op in place: it keeps its name and its readers, and loses its control inputs.
  void Redefine(const Node& node, std::string op, Attrs attrs, std::vector<Value> inputs = {});
  void SetOutputTypes(const Node& node, std::vector<TensorType> types);

 private:
  struct NameIndex;

  static Node& Mutable(const Node& node) { return const_cast<Node&>(node); }
  static void Link(Node& reader, int index);
  static void Unlink(Node& reader, int index);

  std::vector<std::unique_ptr<Node>> nodes_;
  std::unique_ptr<NameIndex> names_;
  std::vector<const Node*> inputs_;
  std::vector<Output> outputs_;
  GraphHeader header_;
};

// The attributes of a Const node.
Attrs ConstAttrs(Tensor value);

// Splits "node:port" or "node".
std::pair<absl::string_view, int> SplitValueName(absl::string_view name);

// Gives every output's value the output's name: by renaming its node, or else through an Identity.
void RestoreOutputNames(Graph& graph);

}  // namespace quantize
