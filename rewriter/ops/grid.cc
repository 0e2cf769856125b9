#include "rewriter/ops/grid.h"

#include <algorithm>
#include <cmath>

namespace quantize {

Grid NudgedGrid(float min, float max, int bits, bool narrow_range) {
  Grid grid{.scale = 0, .min_code = narrow_range ? 1 : 0, .max_code = (1 << bits) - 1};
  grid.zero_point = grid.min_code;
  const auto first = static_cast<float>(grid.min_code);
  const auto last = static_cast<float>(grid.max_code);
  const float scale = (max - min) / (last - first);
  if (!(scale > 0) || !std::isfinite(scale)) return grid;
  grid.scale = scale;
  grid.zero_point = static_cast<int>(std::round(std::clamp(first - min / scale, first, last)));
  return grid;
}

}  // namespace quantize
