#pragma once

#include <optional>

#include "passes/quantize/computation.h"

namespace quantize {

// A function of one value for which other runtimes have an operator, however the graph spells it.
struct TableFunction {
  enum class Kind { kLinear, kHardSwish, kSigmoid, kTanh, kSwish, kLeakyRelu, kElu, kGelu, kTanhGelu };

  // The table is clamp(gain * f(x) + offset). Only kLinear, where f(x) = x, has an offset or a clamp.
  Kind kind = Kind::kLinear;
  double gain = 1;
  double offset = 0;
  Range clamp = Range::Unbounded();
  // Of kLeakyRelu, below zero.
  float slope = 0;
};

std::optional<TableFunction> RecognizeTable(const Computation& table);

}  // namespace quantize
