#pragma once

#include "rewriter/graph/graph.h"

namespace quantize {

// The multiply-adds of a convolution or matrix product for one sample; 0 for other nodes. An open size counts as 1 on
// the first axis, and as 64 elsewhere.
int64_t MultiplyAdds(const Node& node);
int64_t MultiplyAdds(const Graph& graph);

}  // namespace quantize
