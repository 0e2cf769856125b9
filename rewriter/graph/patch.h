#pragma once

#include <memory>
#include <string>
#include <vector>

#include "rewriter/graph/graph.h"

namespace quantize {

// Edits staged against a const graph, and applied whole or not at all.
class Patch {
 public:
  // New nodes are named below `anchor` and take its device.
  explicit Patch(const Node& anchor) { MoveTo(anchor); }
  void MoveTo(const Node& anchor);

  // Staged values have no type until the patch is applied, but a staged Const answers constant().
  Value Add(absl::string_view op, std::vector<Value> inputs, Attrs attrs);
  // Sets the attribute T.
  Value Typed(DType dtype, absl::string_view op, std::vector<Value> inputs, Attrs attrs = {});
  Value Float(absl::string_view op, std::vector<Value> inputs, Attrs attrs = {});
  Value Const(absl::string_view name, Tensor value);
  Value Scalar(absl::string_view name, float value) { return Const(name, Tensor::Scalar(value)); }
  // An int32 vector.
  Value Indices(absl::string_view name, const Ints& values);
  Value Reshape(DType dtype, Value x, const Ints& dims);
  // The same op and attributes, but for `overrides`. It takes over the name of `node` if that is left unused.
  Value CloneWithInputs(const Node& node, std::vector<Value> inputs, const Attrs& overrides = {});

  // Moves the readers of `from` that are already in the graph, and the graph's outputs, to `to`.
  void Replace(Value from, Value to) { replacements_.emplace_back(from, to); }
  void SetInput(const Node& reader, int index, Value value) { inputs_.push_back({{&reader, index}, value}); }
  void AddControlEdge(const Node& from, const Node& to) { control_edges_.emplace_back(&from, &to); }

  // Nodes that the edits leave unused are removed. A staged replacement takes over the name of the node it replaces,
  // and control edges move over. Returns the new nodes, in order.
  std::vector<const Node*> ApplyTo(Graph& graph) &&;

 private:
  Value Stage(absl::string_view name, absl::string_view op, std::vector<Value> inputs, Attrs attrs);

  std::string scope_;
  std::string device_;
  std::vector<std::unique_ptr<Node>> staged_;
  std::vector<std::pair<Value, Value>> replacements_;
  std::vector<std::pair<Use, Value>> inputs_;
  std::vector<std::pair<const Node*, const Node*>> control_edges_;
  std::vector<std::pair<const Node*, const Node*>> clones_;
};

}  // namespace quantize
