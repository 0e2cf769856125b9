#pragma once

#include <map>
#include <string>
#include <vector>

#include "rewriter/graph/graph.h"

namespace quantize {

// The mean and standard deviation that each channel of a BatchNorm's result had in training.
struct Moments {
  std::vector<float> mean;
  std::vector<float> deviation;
};

// By the name of the result, which folding keeps.
using BatchNormMoments = std::map<std::string, Moments>;

// Reads the fused and unfused BatchNorms of a frozen graph that has not been simplified.
BatchNormMoments FindBatchNormMoments(const Graph& graph);

}  // namespace quantize
