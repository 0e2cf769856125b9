#pragma once

#include <string>
#include <vector>

#include "rewriter/graph/graph.h"

namespace quantize {

// The remedy for a name that is not among `candidates`: "did you mean 'a' or 'b'?", or `otherwise` if none is near.
// The name may be misspelled, in another case, incomplete, in the wrong scope, or a shell pattern.
std::string DidYouMean(absl::string_view name, const std::vector<std::string>& candidates, absl::string_view otherwise);

std::vector<std::string> NodeNames(const Graph& graph);

}  // namespace quantize
