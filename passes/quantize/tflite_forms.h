#pragma once

#include <optional>

#include "passes/quantize/computation.h"

// What TensorFlow Lite's 8-bit specification allows. Placement and the writer both go by it.
namespace quantize {

bool HasTfliteForm(const Computation& computation);

// Whether the node is a selection that has an int8 kernel.
bool TfliteMovesCodes(const Node& node);

// The int8 sigmoid and softmax always write steps of 1/256, and tanh steps of 1/128.
inline constexpr Range kTfliteSigmoidRange = {0, 255.0f / 256};
inline constexpr Range kTfliteTanhRange = {-1, 127.0f / 128};
std::optional<Range> TfliteFixedRange(const Computation& computation);

}  // namespace quantize
