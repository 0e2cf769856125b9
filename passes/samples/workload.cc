#include "passes/samples/workload.h"

#include <algorithm>

namespace quantize {

int64_t MultiplyAdds(const Node& node) {
  constexpr int64_t kTypicalSize = 64;
  const Shape& weights = node.input(1).shape();
  int64_t depth = 0;
  if (node.IsAnyOf({"Conv2D", "QuantizedConv2D"})) {
    depth = NumElements({weights.dim(0), weights.dim(1), weights.dim(2)});
  } else if (node.Is("DepthwiseConv2dNative")) {
    depth = NumElements({weights.dim(0), weights.dim(1)});
  } else if (node.IsAnyOf({"MatMul", "QuantizedMatMul", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3"})) {
    depth = weights.dim(node.attr<bool>("transpose_b") || node.attr<bool>("adj_y") ? -1 : -2);
  }
  Dims dims = node.output().shape().dims();
  if (!dims.empty() && dims[0] == kUnknownDim) dims[0] = 1;
  std::replace(dims.begin(), dims.end(), kUnknownDim, kTypicalSize);
  dims.push_back(depth);
  return std::max<int64_t>(NumElements(dims), 0);
}

int64_t MultiplyAdds(const Graph& graph) {
  int64_t total = 0;
  for (const Node* node : graph.nodes()) total += MultiplyAdds(*node);
  return total;
}

}  // namespace quantize
