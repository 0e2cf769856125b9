#pragma once

#include "passes/qat/builder.h"
#include "passes/qat/plan.h"
#include "rewriter/graph/traversal.h"

namespace quantize::qat {

// Builds the factor for each output channel that export will fold into a layer, from the variables as they are at each
// step. Null if there is none. It is read off the inference graph, where every spelling of BatchNorm is plain.
Value BuildFoldedScale(Builder& builder, const WeightSite& site, const NodeSet& from_data);

// Once `live` is false, every BatchNorm uses its moving statistics and leaves them alone, and its gradient follows.
absl::Status FreezeBatchNorms(Graph& training, const Plan& plan, Value live);

}  // namespace quantize::qat
