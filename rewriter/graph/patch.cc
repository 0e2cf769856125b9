#include "rewriter/graph/patch.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "rewriter/graph/traversal.h"

namespace quantize {
namespace {

bool IsUnused(const Graph& graph, const Node& node) {
  return !node.is_removed() && node.uses().empty() && node.control_outputs().empty() && !node.is_graph_output() &&
         !std::ranges::contains(graph.inputs(), &node);
}

// Removes `start` if nothing uses it, and so on upstream. Returns what the removed computations were waiting for.
std::vector<const Node*> Sweep(Graph& graph, const Node& start) {
  std::vector<const Node*> awaited;
  std::vector<const Node*> pending = {&start};
  while (!pending.empty()) {
    const Node* node = pending.back();
    pending.pop_back();
    if (!IsUnused(graph, *node)) continue;
    for (const Value input : node->inputs()) pending.push_back(input.node);
    // A control input on a constant only puts it in a frame or branch.
    if (!node->Is("Const") || node == &start) {
      awaited.append_range(node->control_inputs());
    }
    graph.Remove({node});
  }
  return awaited;
}

// Removes `old` if `replacement` took its last reader, keeping the order that control edges imposed.
void Retire(Graph& graph, const Node& old, const Node& replacement, const std::vector<const Node*>& waiters) {
  if (old.is_removed() || !old.uses().empty() || old.is_graph_output()) return;
  // A control edge from a Switch stands for neither of its sides.
  if (!old.control_outputs().empty() && replacement.IsAnyOf({"Switch", "RefSwitch"})) return;
  for (const Node* dependent : std::vector(old.control_outputs())) {
    graph.RemoveControlEdge(old, *dependent);
    if (dependent != &replacement) graph.AddControlEdge(replacement, *dependent);
    for (const Node* awaited : old.control_inputs()) graph.AddControlEdge(*awaited, *dependent);
  }
  for (const Node* awaited : Sweep(graph, old)) {
    for (const Node* waiter : waiters) {
      if (!waiter->is_removed() && !awaited->is_removed()) graph.AddControlEdge(*awaited, *waiter);
    }
  }
}

}  // namespace

void Patch::MoveTo(const Node& anchor) {
  scope_ = anchor.name() + "/";
  device_ = anchor.info().device;
}

Value Patch::Stage(absl::string_view name, absl::string_view op, std::vector<Value> inputs, Attrs attrs) {
  NodeInfo info{scope_ + std::string(name), std::string(op), std::move(attrs), device_};
  return staged_.emplace_back(std::make_unique<Node>(std::move(info), std::move(inputs)))->output();
}

Value Patch::Add(absl::string_view op, std::vector<Value> inputs, Attrs attrs) {
  return Stage(op, op, std::move(inputs), std::move(attrs));
}

Value Patch::Typed(DType dtype, absl::string_view op, std::vector<Value> inputs, Attrs attrs) {
  attrs["T"] = dtype;
  return Add(op, std::move(inputs), std::move(attrs));
}

Value Patch::Float(absl::string_view op, std::vector<Value> inputs, Attrs attrs) {
  return Typed(DType::kFloat, op, std::move(inputs), std::move(attrs));
}

Value Patch::Const(absl::string_view name, Tensor value) {
  return Stage(name, "Const", {}, ConstAttrs(std::move(value)));
}

Value Patch::Indices(absl::string_view name, const Ints& values) {
  return Const(name, Tensor::Vector(values).CastTo(DType::kInt32));
}

Value Patch::Reshape(DType dtype, Value x, const Ints& dims) {
  return Typed(dtype, "Reshape", {x, Indices("shape", dims)}, {{"Tshape", DType::kInt32}});
}

Value Patch::CloneWithInputs(const Node& node, std::vector<Value> inputs, const Attrs& overrides) {
  Attrs attrs = overrides;
  attrs.insert(node.attrs().begin(), node.attrs().end());
  attrs.erase("_output_shapes");
  const Value clone = Add(node.op(), std::move(inputs), std::move(attrs));
  clones_.emplace_back(&node, clone.node);
  return clone;
}

std::vector<const Node*> Patch::ApplyTo(Graph& graph) && {
  const int first_new_id = graph.id_limit();
  const auto is_new = [&](const Node& node) { return node.id() >= first_new_id; };
  std::vector<const Node*> added;
  for (std::unique_ptr<Node>& node : staged_) added.push_back(&graph.Adopt(std::move(node)));
  for (const auto& [from, to] : control_edges_) graph.AddControlEdge(*from, *to);

  std::vector<const Node*> dropped;
  for (const auto& [use, value] : inputs_) {
    dropped.push_back(use.reader->input(use.index).node);
    graph.SetInput(*use.reader, use.index, value);
  }
  // Who must wait for what a replaced node waited for: a new replacement, or else the readers that moved.
  absl::flat_hash_map<const Node*, std::vector<const Node*>> waiters;
  for (const auto& [from, to] : replacements_) {
    std::vector<Use> staged_uses;
    std::vector<const Node*> moved;
    for (const Use& use : from.node->uses()) {
      if (use.reader->input(use.index) != from) continue;
      if (is_new(*use.reader)) staged_uses.push_back(use);
      if (!is_new(*use.reader)) moved.push_back(use.reader);
    }
    graph.ReplaceUses(from, to);
    for (const Use& use : staged_uses) graph.SetInput(*use.reader, use.index, from);
    if (is_new(*to.node)) moved = {to.node};
    waiters[from.node].append_range(moved);
  }
  for (const auto& [from, to] : replacements_) Retire(graph, *from.node, *to.node, waiters[from.node]);
  for (const Node* node : dropped) Sweep(graph, *node);
  for (const Node* node : added) Sweep(graph, *node);

  const auto inherit_name = [&](const Node& old, const Node& heir) {
    if (old.is_removed() && is_new(heir) && !heir.is_removed() && graph.Find(old.name()) == nullptr) {
      graph.Rename(heir, old.name());
    }
  };
  for (const auto& [original, clone] : clones_) {
    const bool is_replaced = std::any_of(replacements_.begin(), replacements_.end(),
                                         [node = original](const auto& entry) { return entry.first.node == node; });
    if (!is_replaced) inherit_name(*original, *clone);
  }
  for (const auto& [from, to] : replacements_) {
    if (from.port == to.port) inherit_name(*from.node, *to.node);
  }
  std::erase_if(added, [](const Node* node) { return node->is_removed(); });
  return added;
}

}  // namespace quantize
