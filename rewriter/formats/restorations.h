#pragma once

#include <vector>

#include "rewriter/formats/model.h"

namespace quantize {

// A saver's assignment to a variable.
struct Restoration {
  const Node* step;
  // The node that reads the checkpoint.
  const Node* reader;
  const Node* variable;
  VariableSource source;
};

// Those outside functions, in the order of the graph.
std::vector<Restoration> FindRestorations(const Graph& graph);

}  // namespace quantize
