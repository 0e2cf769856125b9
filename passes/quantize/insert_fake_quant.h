#pragma once

#include "passes/quantize/placement.h"
#include "passes/samples/range.h"

namespace quantize {

// The weights of a layer and its bias, ready to be rounded.
struct FittedWeights {
  Tensor weights;
  // The magnitude of the largest code, for each output channel. Empty takes the layer's weights and their whole range.
  std::vector<float> peaks;
  // Empty keeps the layer's own.
  std::vector<float> bias;
};

// All that calibration decides.
struct QuantizationPlan {
  int weight_bits = 8;
  // A site without a range gets no quantizer, and a layer that reads it finds the range at run time.
  Ranges ranges;
  // By layer name.
  std::map<std::string, FittedWeights> weights;
};

// Looks behind selections too: a site moves behind one when the layer before it is kept in float.
std::optional<Range> FindRange(Value value, const Ranges& ranges);

// The largest magnitude in each column of a matrix, and never 0.
std::vector<float> ColumnPeaks(const Tensor& weights, int64_t columns);

// The range of a FakeQuant node for values in `observed`: it holds zero on a code, and all of `observed`.
Range RangeOnGrid(Range observed);

// Puts FakeQuantWithMinMaxVars on the sites and FakeQuantWithMinMaxVarsPerChannel on the weights that have none.
// `placement` must be of `graph`, and is stale afterwards. Returns whether anything was inserted.
absl::StatusOr<bool> InsertFakeQuant(Graph& graph, const Placement& placement, const QuantizationPlan& plan);

}  // namespace quantize
