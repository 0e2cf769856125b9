#include "rewriter/graph/traversal.h"

#include "rewriter/graph/loop_ops.h"

namespace quantize {
namespace {

// Data inputs, then control inputs; null past the last.
const Node* Predecessor(const Node& node, size_t index) {
  if (index < node.inputs().size()) return node.inputs()[index].node;
  index -= node.inputs().size();
  return index < node.control_inputs().size() ? node.control_inputs()[index] : nullptr;
}

}  // namespace

std::vector<const Node*> TopologicalOrder(const Graph& graph) { return AncestorsInOrder(graph, graph.nodes()); }

std::vector<const Node*> AncestorsInOrder(const Graph& graph, const std::vector<const Node*>& roots) {
  return AncestorsInOrder(graph, roots, [](const Node&) { return false; });
}

std::vector<const Node*> AncestorsInOrder(const Graph& graph, const std::vector<const Node*>& roots,
                                          NodePredicate stop) {
  std::vector<const Node*> order;
  std::vector<const Node*> pending = roots;
  std::vector<std::pair<const Node*, size_t>> path;
  NodeSet seen(graph);
  const auto enter = [&](const Node* node) {
    if (std::exchange(seen[*node], true)) return;
    if (stop(*node)) {
      order.push_back(node);
    } else {
      path.emplace_back(node, 0);
    }
  };
  for (size_t next_root = 0; next_root < pending.size(); ++next_root) {
    enter(pending[next_root]);
    while (!path.empty()) {
      const Node* predecessor = Predecessor(*path.back().first, path.back().second++);
      if (predecessor == nullptr) {
        order.push_back(path.back().first);
        path.pop_back();
      } else if (IsNextIteration(*predecessor)) {
        pending.push_back(predecessor);
      } else {
        enter(predecessor);
      }
    }
  }
  return order;
}

NodeSet Descendants(const Graph& graph, const std::vector<const Node*>& roots) {
  return Descendants(graph, roots, [](const Node&) { return false; });
}

NodeSet Descendants(const Graph& graph, const std::vector<const Node*>& roots, NodePredicate ignores) {
  NodeSet reached(graph);
  std::vector<const Node*> pending = roots;
  while (!pending.empty()) {
    const Node* node = pending.back();
    pending.pop_back();
    if (std::exchange(reached[*node], true)) continue;
    for (const Use& use : node->uses()) {
      if (!ignores(*use.reader)) pending.push_back(use.reader);
    }
  }
  return reached;
}

std::vector<const Node*> NodesOf(const std::vector<Value>& values) {
  std::vector<const Node*> nodes;
  for (const Value value : values) nodes.push_back(value.node);
  return nodes;
}

bool Prune(Graph& graph) {
  NodeSet live(graph);
  for (const Node* node : AncestorsInOrder(graph, NodesOf(graph.output_values()))) live[*node] = true;
  for (const Node* input : graph.inputs()) live[*input] = true;
  std::vector<const Node*> dead = graph.nodes();
  std::erase_if(dead, [&](const Node* node) { return live[*node]; });
  graph.Remove(dead);
  return !dead.empty();
}

}  // namespace quantize
