#include "passes/inference/call_growth.h"

#include <algorithm>

#include "rewriter/graph/limits.h"

namespace quantize::inference {

CallGrowth::CallGrowth(const Graph& graph) {
  for (const auto& function : graph.header().functions) functions_.try_emplace(function->name);
  for (const auto& function : graph.header().functions) {
    Entry& entry = functions_.at(function->name);
    entry.nodes += std::ssize(function->nodes) + std::ssize(function->arguments);
    for (const NodeSpec& node : function->nodes) {
      for (const absl::string_view callee : CalleesOf(node.info)) {
        functions_.at(callee).callers.push_back(&entry);
        ++entry.open_calls;
      }
    }
  }
  std::vector<const Entry*> complete;
  for (const auto& [name, entry] : functions_) {
    if (entry.open_calls == 0) complete.push_back(&entry);
  }
  while (!complete.empty()) {
    const Entry& callee = *complete.back();
    complete.pop_back();
    for (Entry* caller : callee.callers) {
      caller->nodes = std::min(caller->nodes + callee.nodes, limits::kInlinedNodes + 1);
      caller->depth = std::max(caller->depth, callee.depth + 1);
      if (--caller->open_calls == 0) complete.push_back(caller);
    }
  }
}

absl::StatusOr<int64_t> CallGrowth::Of(const Node& call) const {
  int64_t nodes = 0;
  for (const absl::string_view callee : CalleesOf(call.info())) {
    const Entry& entry = functions_.at(callee);
    if (entry.open_calls > 0) return Unsupported("function '%s', or one that it calls, calls itself", callee);
    if (entry.depth > limits::kCallDepth) {
      return Unsupported("its calls nest %d deep, beyond the limit of %d", entry.depth, limits::kCallDepth);
    }
    nodes += entry.nodes;
  }
  if (nodes > limits::kInlinedNodes)
    return Unsupported("it expands beyond the limit of %d nodes", limits::kInlinedNodes);
  return nodes;
}

std::vector<absl::string_view> CallGrowth::CalleesOf(const NodeInfo& node) const {
  std::vector<absl::string_view> names = {node.op};
  for (const auto& [key, attr] : node.attrs) {
    if (const auto* function = std::get_if<FunctionRef>(&attr)) names.emplace_back(function->name);
    if (const auto* functions = std::get_if<std::vector<FunctionRef>>(&attr)) {
      for (const FunctionRef& function : *functions) names.emplace_back(function.name);
    }
  }
  std::erase_if(names, [&](absl::string_view name) { return !functions_.contains(name); });
  return names;
}

}  // namespace quantize::inference
