#pragma once

#include <vector>

#include "rewriter/graph/graph.h"

namespace quantize {

// The values that codes stand for: (code - zero_point) * scale, for codes from min_code to max_code.
struct Grid {
  float scale = 1;
  int zero_point = 0;
  int min_code = 0;
  int max_code = 255;

  float low() const { return static_cast<float>(min_code - zero_point) * scale; }
  float high() const { return static_cast<float>(max_code - zero_point) * scale; }
  bool operator==(const Grid&) const = default;
};

// The grid that FakeQuantWithMinMax* uses for a range: the range is shifted until zero lies on a code, and a zero
// point on a tie rounds up. An empty range gives a scale of 0.
Grid NudgedGrid(float min, float max, int bits = 8, bool narrow_range = false);

// The grid of a FakeQuantWithMinMax{Args,Vars,VarsPerChannel} node, or one for each element of its last axis.
// Fails if its range is not constant.
absl::StatusOr<std::vector<Grid>> GridsOf(const Node& fake_quant);

}  // namespace quantize
