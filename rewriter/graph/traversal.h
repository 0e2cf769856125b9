#pragma once

#include <vector>

#include "absl/functional/function_ref.h"
#include "rewriter/graph/graph.h"

namespace quantize {

// A table with a row for each node that a graph has, or comes to have.
template <class T>
class NodeMap {
 public:
  explicit NodeMap(const Graph& graph, T blank = T()) : blank_(blank), rows_(graph.id_limit(), Row{blank}) {}

  T& operator[](const Node& node) {
    if (node.id() >= static_cast<int>(rows_.size())) rows_.resize(node.id() + 1, Row{blank_});
    return rows_[node.id()].value;
  }
  const T& operator[](const Node& node) const {
    return node.id() < static_cast<int>(rows_.size()) ? rows_[node.id()].value : blank_;
  }

 private:
  // Keeps std::vector<bool> away.
  struct Row {
    T value;
  };

  T blank_;
  std::vector<Row> rows_;
};

using NodeSet = NodeMap<bool>;
using NodePredicate = absl::FunctionRef<bool(const Node&)>;

// Every node after its data and control inputs, but for the edges that leave NextIteration. A cycle that does not
// pass through one is cut at some edge; VerifyGraph reports those.
std::vector<const Node*> TopologicalOrder(const Graph& graph);

// The same for `roots` and what they depend on. The walk includes a node for which `stop` holds, and none beyond it.
std::vector<const Node*> AncestorsInOrder(const Graph& graph, const std::vector<const Node*>& roots);
std::vector<const Node*> AncestorsInOrder(const Graph& graph, const std::vector<const Node*>& roots,
                                          NodePredicate stop);

// `roots` and all that data flows to from them, leaving out the readers for which `ignores` holds.
NodeSet Descendants(const Graph& graph, const std::vector<const Node*>& roots);
NodeSet Descendants(const Graph& graph, const std::vector<const Node*>& roots, NodePredicate ignores);

std::vector<const Node*> NodesOf(const std::vector<Value>& values);

// Removes what the outputs do not depend on, but for the inputs. Returns whether there was any.
bool Prune(Graph& graph);

}  // namespace quantize
