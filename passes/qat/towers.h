#pragma once

#include <vector>

#include "passes/inference/to_inference.h"
#include "passes/quantize/placement.h"

// A model may be built several times over the same variables: for each device, or for training and for evaluation.
namespace quantize::qat {

// A convolution or matrix product that may have its weights at input 1.
bool IsWeightedOp(const Node& node);

// The inference graph of the exported tower and of all the others, with variables of zero.
absl::StatusOr<InferenceGraph> InferenceOfAllTowers(const Model& model, const InferenceOptions& options);

// A number for each site of a simplified graph. Sites that differ only in their tower get the same.
std::vector<int> RolesOf(const std::vector<Site>& sites, const Graph& simplified, const Graph& training);

}  // namespace quantize::qat
