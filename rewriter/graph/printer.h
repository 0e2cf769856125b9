#pragma once

#include <string>

#include "rewriter/graph/graph.h"

namespace quantize {

// Small tensors in full; larger ones by their range, mean and first values.
std::string ToString(const Tensor& tensor);
std::string ToString(const Attr& attr);

// `name = Op(inputs) {sorted attributes} -> types`
std::string PrintNode(const Node& node);

// One node per line, producers first. The text does not depend on the order of the nodes in the file.
std::string PrintGraph(const Graph& graph);

}  // namespace quantize
