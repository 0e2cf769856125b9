#pragma once

#include "rewriter/graph/graph.h"

namespace quantize {

// Other runtimes' files state the rank of every input. One that the graph leaves open gets the rank, and the channels,
// that the layer which reads it demands. Types are inferred again if that changed any.
absl::Status DeduceInputRanks(Graph& graph);

}  // namespace quantize
