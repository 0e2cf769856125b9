#include "passes/targets/hard_swish.h"

#include <algorithm>
#include <cmath>

namespace quantize {

bool IsHardSwish(const Computation& table, const Grid& operand) {
  // Models write a sixth as 0.16667.
  constexpr float kTolerance = 1e-4f;
  if (table.kind != Computation::Kind::kTable) return false;
  std::vector<float> arguments;
  for (int code = operand.min_code; code <= operand.max_code; ++code) {
    arguments.push_back(static_cast<float>(code - operand.zero_point) * operand.scale);
  }
  const absl::StatusOr<std::vector<float>> results = EvaluateTable(table, arguments);
  return results.ok() && std::equal(arguments.begin(), arguments.end(), results->begin(), [](float x, float y) {
           return std::abs(x * std::clamp(x + 3, 0.0f, 6.0f) / 6 - y) <= kTolerance * std::abs(x);
         });
}

}  // namespace quantize
