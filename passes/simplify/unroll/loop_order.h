#pragma once

#include <map>
#include <vector>

#include "passes/simplify/scopes.h"

namespace quantize::simplify {

// A node, or else a whole inner loop.
struct LoopStep {
  const Node* node = nullptr;
  const Frame* loop = nullptr;

  auto operator<=>(const LoopStep&) const = default;
};

// The steps of one iteration of each loop, with its Enter and Exit nodes, in an order in which they can run. The null
// key has those outside all loops.
std::map<const Frame*, std::vector<LoopStep>> OrderLoops(const Graph& graph, const Scopes& scopes);

}  // namespace quantize::simplify
