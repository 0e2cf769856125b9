#pragma once

#include <span>

#include "passes/qat/builder.h"
#include "passes/qat/plan.h"
#include "passes/samples/range.h"

namespace quantize::qat {

// Symmetric, with a range for each output channel that follows the weights. A scale for each channel commutes with this
// rounding, so export can fold a BatchNorm into the result.
Value RoundPerChannel(Builder& builder, const WeightSite& site, int bits);

// Round(weights * scale) / scale on one asymmetric range. `scale` has one element for each output channel, or is null.
Value RoundPerTensor(Builder& builder, const WeightSite& site, Value scale, int bits);

// A range is a variable of three moving averages: of the batch's minimum, of its maximum, and of 1. Dividing by the
// last removes the bias towards the starting value, and while it is 0 the range is that of the batch itself.
Tensor StartingRange(const std::optional<Range>& calibrated);

struct RoundedActivation {
  Value rounded;
  // What this batch adds to the moving averages.
  Value observed;
};

RoundedActivation RoundActivation(Builder& builder, Value value, const Node& range);

Value RoundToFixedRange(Builder& builder, Value value, Range range);

// Moves the range towards the union of what `sites` observed, once they have read it.
const Node& UpdateRange(Graph& graph, const Node& range, std::span<const RoundedActivation> sites);

}  // namespace quantize::qat
