#include "passes/samples/workload.h"

#include <algorithm>

namespace quantize {

namespace {

Dims TypicalDims(Value value) {
  constexpr int64_t kTypicalSize = 64;
  Dims dims = value.shape().dims();
  if (!dims.empty() && dims[0] == kUnknownDim) dims[0] = 1;
  std::replace(dims.begin(), dims.end(), kUnknownDim, kTypicalSize);
  return dims;
}

// A product on a sequence works on a matrix with a row for each position, which only the Reshape before it tells.
int64_t RowsPerSample(Value matrix) {
  constexpr int kFarthest = 32;
  for (int i = 0; i < kFarthest && matrix.shape().rank() == 2 && matrix.shape().dim(0) == kUnknownDim; ++i) {
    const Value source = matrix.node->input(0);
    if (matrix.node->Is("Reshape") && source.shape().rank() > 2 && matrix.shape().dim(1) > 0) {
      return std::max<int64_t>(NumElements(TypicalDims(source)) / matrix.shape().dim(1), 1);
    }
    matrix = source;
  }
  return 1;
}

}  // namespace

int64_t MultiplyAdds(const Node& node) {
  const Shape& weights = node.input(1).shape();
  int64_t depth = 0;
  if (node.IsAnyOf({"Conv2D", "QuantizedConv2D"})) {
    depth = NumElements({weights.dim(0), weights.dim(1), weights.dim(2)});
  } else if (node.Is("DepthwiseConv2dNative")) {
    depth = NumElements({weights.dim(0), weights.dim(1)});
  } else if (node.IsAnyOf({"MatMul", "QuantizedMatMul", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3"})) {
    depth = weights.dim(node.attr<bool>("transpose_b") || node.attr<bool>("adj_y") ? -1 : -2);
  }
  if (depth == 0) return 0;
  Dims dims = TypicalDims(node.output());
  dims.insert(dims.end(), {depth, RowsPerSample(node.input(0))});
  return std::max<int64_t>(NumElements(dims), 0);
}

int64_t MultiplyAdds(const Graph& graph) {
  int64_t total = 0;
  for (const Node* node : graph.nodes()) total += MultiplyAdds(*node);
  return total;
}

}  // namespace quantize
