#pragma once

#include "rewriter/formats/graph_io.h"

namespace quantize {

struct WriteOptions {
  // Of a GraphDef.
  Encoding encoding = Encoding::kBinary;
  // TensorFlow Lite and ONNX: quantized inputs and outputs are codes instead of floats.
  bool integer_io = false;
  // ONNX: int8 weights, which ONNX Runtime runs faster with VNNI and saturates on x86 CPUs without it.
  bool signed_weights = false;
  // TensorFlow Lite: int8 ADD and MUL in place of HARD_SWISH, which XNNPACK leaves to a slower kernel.
  bool expand_hard_swish = false;
};

}  // namespace quantize
