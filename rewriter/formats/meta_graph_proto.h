#pragma once

#include "rewriter/formats/meta_graph.h"
#include "rewriter/formats/schema/meta_graph.pb.h"

namespace quantize {

// Both leave out the graph. Decoding takes `proto` apart.
MetaInfo DecodeMetaInfo(schema::MetaGraphDef& proto);
void EncodeMetaInfo(const MetaInfo& meta, schema::MetaGraphDef& proto);

}  // namespace quantize
