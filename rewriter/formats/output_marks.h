#pragma once

#include "rewriter/graph/graph.h"

namespace quantize {

// On a file that this library wrote, marks the nodes that are outputs. Ints: position, port, position, port...
inline constexpr char kGraphOutputAttr[] = "_graph_output";

// Gives each output's node the output's name and its mark, since a GraphDef has no other place to say what its outputs
// are. Returns whether that changed the graph.
bool NameAndMarkOutputs(Graph& graph);

}  // namespace quantize
