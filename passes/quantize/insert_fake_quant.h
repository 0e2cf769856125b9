#pragma once

#include "passes/quantize/placement.h"
#include "passes/quantize/weight_format.h"

namespace quantize {

// The weights of a layer and its bias, ready to be rounded.
struct FittedWeights {
  Tensor weights;
  // Of their FakeQuant. Empty takes the layer's weights and their whole range.
  std::vector<Range> ranges;
  // Empty keeps the layer's own.
  std::vector<float> bias;
};

// All that calibration decides.
struct QuantizationPlan {
  WeightFormat weight_format;
  // A site without a range gets no quantizer, and a layer that reads it finds the range at run time.
  Ranges ranges;
  // By layer name.
  std::map<std::string, FittedWeights> weights;
};

// Looks behind selections too: a site moves behind one when the layer before it is kept in float.
std::optional<Range> FindRange(Value value, const Ranges& ranges);

// Puts FakeQuant nodes on the sites, and on the weights that have none.
// `placement` must be of `graph`, and is stale afterwards. Returns whether anything was inserted.
absl::StatusOr<bool> InsertFakeQuant(Graph& graph, const Placement& placement, const QuantizationPlan& plan);

}  // namespace quantize
