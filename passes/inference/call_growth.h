#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "rewriter/graph/graph.h"

namespace quantize::inference {

// What inlining would add, worked out beforehand: a few functions that each call the next twice stand for billions of
// nodes.
class CallGrowth {
 public:
  // The graph's functions must outlive this.
  explicit CallGrowth(const Graph& graph);

  // The nodes that a call brings in, through all its levels. Fails if it is recursive, or beyond a limit by itself.
  absl::StatusOr<int64_t> Of(const Node& call) const;

 private:
  struct Entry {
    int64_t nodes = 0;
    int depth = 1;
    // Calls whose growth is not yet included. Some are left over in a function that leads to a recursion.
    int open_calls = 0;
    std::vector<Entry*> callers;
  };

  std::vector<absl::string_view> CalleesOf(const NodeInfo& node) const;

  absl::flat_hash_map<absl::string_view, Entry> functions_;
};

}  // namespace quantize::inference
