#pragma once

#include <cstdint>
#include <vector>

#include "rewriter/formats/model.h"

namespace quantize::property {

// One run of a graph on the reference executor.
struct Trial {
  std::vector<Tensor> feeds;
  std::vector<Tensor> results;
  // The largest magnitude of any activation. Rounding errors are in proportion to it, even where results cancel.
  float peak = 0;
};

struct RandomGraph {
  uint32_t seed = 0;
  // Typed, with its inputs and outputs set. It is valid in TensorFlow.
  Model model;
  // The two differ in every open size, and take both sides of a condition.
  std::vector<Trial> trials;
};

// A seed always gives the same graph.
RandomGraph MakeRandomGraph(uint32_t seed);

}  // namespace quantize::property
