#pragma once

#include <string>
#include <vector>

#include "rewriter/graph/graph.h"

namespace quantize::qat {

// Adds nodes under one name scope and on one device. Unlike a Patch it never removes or renames a node, since a user's
// program may fetch any of them.
class Builder {
 public:
  Builder(Graph& graph, std::string scope, std::string device)
      : graph_(graph), scope_(std::move(scope)), device_(std::move(device)) {}
  // Below the name of `node`, and on its device.
  Builder(Graph& graph, const Node& node, absl::string_view scope)
      : Builder(graph, absl::StrCat(node.name(), "/", scope), node.info().device) {}

  Graph& graph() const { return graph_; }

  Value Named(absl::string_view name, absl::string_view op, std::vector<Value> inputs, Attrs attrs = {});
  // These two set the attribute T.
  Value Typed(DType dtype, absl::string_view op, std::vector<Value> inputs, Attrs attrs = {});
  Value Float(absl::string_view op, std::vector<Value> inputs, Attrs attrs = {});
  Value Const(absl::string_view name, Tensor value);
  Value Scalar(absl::string_view name, float value) { return Const(name, Tensor::Scalar(value)); }
  // An int32 vector.
  Value Indices(absl::string_view name, const Ints& values);
  Value Reshape(Value x, const Dims& dims);
  // Min, Max or Mean.
  Value Reduce(absl::string_view op, Value x, const Ints& axes);
  // The value of a variable of either kind.
  Value Read(const Node& variable);
  // `kind` is "", "Add" or "Sub".
  const Node& Assign(absl::string_view kind, const Node& variable, Value value);
  const Node& Group(absl::string_view name, const std::vector<const Node*>& members);

  // A Select on a scalar that export replaces by `if_true`.
  Value SelectUntilExport(Value condition, Value if_true, Value if_false);

 private:
  Graph& graph_;
  std::string scope_;
  std::string device_;
};

}  // namespace quantize::qat
