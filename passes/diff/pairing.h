#pragma once

#include "rewriter/graph/traversal.h"

namespace quantize::diff {

// Which node of one graph stands for which of the other; null for a node that has no counterpart.
struct Pairing {
  NodeMap<const Node*> after_of;
  NodeMap<const Node*> before_of;
};

// A Placeholder or a node that nothing depends on: callers know those by name.
bool IsEndpoint(const Node& node);

// Producers first, in an order that depends on names and edges alone.
std::vector<const Node*> CanonicalOrder(const Graph& graph);

// Pairs equal names (with `ignore_names`, only those of endpoints), and then what stands in the same place. A poor
// choice makes a diff longer, but cannot hide a difference, since every pair is compared afterwards.
Pairing PairNodes(const Graph& before, const Graph& after, bool ignore_names);

}  // namespace quantize::diff
