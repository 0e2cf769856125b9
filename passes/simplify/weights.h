#pragma once

#include <vector>

#include "rewriter/graph/patch.h"
#include "rewriter/ops/grid.h"

namespace quantize::simplify {

// The weights of a layer. Element i belongs to output channel i % channels, for depthwise filters too.
struct Weights {
  // As the layer reads them, so already rounded if they have grids.
  Tensor values;
  int64_t channels = 0;
  // One per output channel if a learned FakeQuant node rounds them; else empty.
  std::vector<Grid> grids;
};

// Whether the value is a constant, possibly behind one FakeQuant node, and then possibly rearranged.
bool IsConstantWeights(Value value);

// For a layer without transposes. The message of a failure is a reason to decline.
absl::StatusOr<Weights> ReadWeights(const Node& layer);

// Stages a Const, or FakeQuant(Const). A depthwise filter with a grid per channel is stored as [H,W,C*M] and reshaped.
Value AddWeights(Patch& patch, const Weights& weights);

// Stages a FakeQuant node with one grid, or one for each element of the last axis.
Value AddFakeQuant(Patch& patch, Value x, const std::vector<Grid>& grids);

}  // namespace quantize::simplify
