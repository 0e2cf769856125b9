#pragma once

#include "passes/targets/tflite/model_builder.h"

namespace quantize::tflite {

// The first version of an operator that handles these operands and options. An older runtime refuses a later version
// when it loads the model, instead of computing something wrong.
int OperatorVersion(const Operation& operation, const std::deque<TensorSpec>& tensors);

}  // namespace quantize::tflite
