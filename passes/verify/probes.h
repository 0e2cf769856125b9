#pragma once

#include <string>
#include <vector>

#include "rewriter/graph/graph.h"

namespace quantize {

// A value on which two versions of a graph are compared. It is found by structure, so that the probe with the same
// name in the other version is its counterpart.
struct Probe {
  // For people, too: "logits", "logits before Softmax", "input 0 of NonMaxSuppressionV3 #1".
  std::string name;
  // Null for an output that cannot be compared, with the reason in `obstacle`.
  Value value;
  std::string obstacle;
  // It is the result of a final Softmax or the like, whose input has a probe too.
  bool is_squashed = false;
};

// Each output, what enters a final Softmax, Sigmoid or ArgMax, and what enters the first ops that cannot be compared.
std::vector<Probe> FindProbes(const Graph& graph);

}  // namespace quantize
