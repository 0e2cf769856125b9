#pragma once

#include "passes/quantize/placement.h"

namespace quantize {

// Whether a value of a fake-quant graph is the result of an activation quantizer, or a selection from one.
inline bool IsOnGrid(Value value) {
  while (value && !IsActivationQuantizer(*value.node)) value = SelectedFrom(*value.node);
  return static_cast<bool>(value);
}

}  // namespace quantize
