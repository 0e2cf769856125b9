#include "passes/simplify/unroll/loop_order.h"

#include <algorithm>
#include <deque>

namespace quantize::simplify {
namespace {

// The loops around a node, outermost first, and then the node.
std::vector<LoopStep> StepsAround(const Node& node, const Scopes& scopes) {
  std::vector<LoopStep> path = {{&node}};
  const Frame* frame = scopes.Of(node.Is("Exit") ? *node.input(0).node : node).frame;
  for (; frame != nullptr; frame = frame->parent) path.push_back({nullptr, frame});
  std::reverse(path.begin(), path.end());
  return path;
}

struct PendingStep {
  const Frame* frame = nullptr;
  int awaited = 0;
  std::vector<LoopStep> followers;
};

}  // namespace

std::map<const Frame*, std::vector<LoopStep>> OrderLoops(const Graph& graph, const Scopes& scopes) {
  std::map<LoopStep, PendingStep> pending;
  std::vector<LoopStep> all;
  for (const Node* node : graph.nodes()) {
    const std::vector<LoopStep> path = StepsAround(*node, scopes);
    for (size_t depth = 0; depth < path.size(); ++depth) {
      if (!pending.contains(path[depth])) all.push_back(path[depth]);
      pending[path[depth]].frame = depth > 0 ? path[depth - 1].loop : nullptr;
    }
  }
  for (const Node* node : graph.nodes()) {
    const std::vector<LoopStep> path = StepsAround(*node, scopes);
    std::vector<const Node*> sources = NodesOf(node->inputs());
    sources.append_range(node->control_inputs());
    for (const Node* source : sources) {
      if (source->Is("NextIteration")) continue;
      const std::vector<LoopStep> source_path = StepsAround(*source, scopes);
      const auto [before, after] = std::mismatch(source_path.begin(), source_path.end(), path.begin(), path.end());
      pending[*before].followers.push_back(*after);
      ++pending[*after].awaited;
    }
  }
  std::deque<LoopStep> ready;
  std::copy_if(all.begin(), all.end(), std::back_inserter(ready),
               [&](LoopStep step) { return pending[step].awaited == 0; });
  std::map<const Frame*, std::vector<LoopStep>> order;
  for (; !ready.empty(); ready.pop_front()) {
    const PendingStep& step = pending[ready.front()];
    order[step.frame].push_back(ready.front());
    for (const LoopStep follower : step.followers) {
      if (--pending[follower].awaited == 0) ready.push_back(follower);
    }
  }
  return order;
}

}  // namespace quantize::simplify
