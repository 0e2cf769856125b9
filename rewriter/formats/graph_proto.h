#pragma once

#include "rewriter/formats/schema/graph.pb.h"
#include "rewriter/graph/graph.h"

namespace quantize {

// Takes `proto` apart as it goes, so that a large model is not held twice.
absl::StatusOr<Graph> DecodeGraph(schema::GraphDef& proto);
void EncodeGraph(const Graph& graph, schema::GraphDef& proto);

}  // namespace quantize
