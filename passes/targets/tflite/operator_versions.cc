#include "passes/targets/tflite/operator_versions.h"

#include <algorithm>

namespace quantize::tflite {
namespace {

// What an operator's data must be to need a version.
enum class Needs {
  kAlways,
  kFloat,
  kInt8,
  kUint8,
  kInt32,
  kInt64,
  kBool,
  kRank5,
  kRank6,
  kBroadcastRank5,
  kOtherRankThan4,
  kGain
};

struct VersionStep {
  Needs needs;
  int version;
  std::vector<Op> ops;
};

const std::vector<VersionStep>& VersionSteps() {
  using enum lite::BuiltinOperator;
  static const auto& steps = *new std::vector<VersionStep>{
      {Needs::kAlways, 2, {BROADCAST_TO}},
      {Needs::kFloat, 2, {FLOOR_DIV, WHERE}},
      {Needs::kInt8,
       2,
       {ADD,
        ARG_MAX,
        ARG_MIN,
        AVERAGE_POOL_2D,
        BATCH_TO_SPACE_ND,
        CONCATENATION,
        DEPTH_TO_SPACE,
        DEQUANTIZE,
        GATHER,
        GELU,
        LOGISTIC,
        MAXIMUM,
        MAX_POOL_2D,
        MEAN,
        MINIMUM,
        MIRROR_PAD,
        MUL,
        PACK,
        PAD,
        PADV2,
        RESIZE_BILINEAR,
        RESIZE_NEAREST_NEIGHBOR,
        SLICE,
        SOFTMAX,
        SPACE_TO_BATCH_ND,
        SPACE_TO_DEPTH,
        SPLIT,
        SPLIT_V,
        STRIDED_SLICE,
        TANH,
        TRANSPOSE,
        UNPACK}},
      {Needs::kInt8, 3, {BROADCAST_TO, CAST, CONV_2D, DEPTHWISE_CONV_2D, REVERSE_V2, TILE}},
      {Needs::kInt8, 4, {FULLY_CONNECTED}},
      {Needs::kUint8, 2, {UNPACK}},
      {Needs::kInt32, 2, {SIGN, WHERE}},
      {Needs::kInt32, 3, {SPLIT}},
      {Needs::kInt32, 5, {ABS}},
      {Needs::kInt64, 2, {RANGE, WHERE}},
      {Needs::kInt64, 4, {ADD, SUB}},
      {Needs::kInt64, 5, {MUL}},
      {Needs::kBool, 2, {FILL, REVERSE_V2}},
      {Needs::kBool, 3, {GATHER, STRIDED_SLICE, TRANSPOSE, UNPACK}},
      {Needs::kBool, 5, {GATHER_ND}},
      {Needs::kRank5, 3, {SELECT}},
      {Needs::kRank5, 4, {PAD, PADV2, STRIDED_SLICE, TRANSPOSE}},
      {Needs::kRank5, 5, {SLICE}},
      {Needs::kRank6, 6, {TRANSPOSE}},
      {Needs::kBroadcastRank5, 2, {DIV}},
      {Needs::kBroadcastRank5, 3, {MAXIMUM, MINIMUM, SUB}},
      {Needs::kOtherRankThan4, 3, {BATCH_TO_SPACE_ND, SPACE_TO_BATCH_ND}},
      {Needs::kGain, 3, {MUL}},
  };
  return steps;
}

bool Holds(Needs needs, const Operation& operation, const std::deque<TensorSpec>& tensors) {
  const bool has_data_second = operation.op == Op::SPLIT || operation.op == Op::FILL || operation.op == Op::SELECT;
  const TensorSpec& data = tensors[operation.inputs[has_data_second ? 1 : 0]];
  const TensorSpec& last = tensors[operation.inputs.back()];
  const TensorSpec& result = tensors[operation.outputs[0]];
  const int rank = data.extent.shape.rank();
  switch (needs) {
    case Needs::kAlways:
      return true;
    case Needs::kFloat:
      return data.dtype == DType::kFloat;
    case Needs::kInt8:
      return data.dtype == DType::kInt8 || result.dtype == DType::kInt8;
    case Needs::kUint8:
      return data.dtype == DType::kUint8;
    case Needs::kInt32:
      return data.dtype == DType::kInt32;
    case Needs::kInt64:
      return data.dtype == DType::kInt64;
    case Needs::kBool:
      return data.dtype == DType::kBool;
    case Needs::kRank5:
      return rank >= 5;
    case Needs::kRank6:
      return rank >= 6;
    case Needs::kBroadcastRank5:
      return result.extent.shape.rank() >= 5 && data.extent.initial != last.extent.initial;
    case Needs::kOtherRankThan4:
      return rank != 4;
    case Needs::kGain:
      return result.grid && data.grid->scale * last.grid->scale / result.grid->scale >= 1;
  }
  return false;
}

}  // namespace

int OperatorVersion(const Operation& operation, const std::deque<TensorSpec>& tensors) {
  int version = operation.options.version;
  for (const VersionStep& step : VersionSteps()) {
    const bool is_listed = std::ranges::contains(step.ops, operation.op);
    if (is_listed && Holds(step.needs, operation, tensors)) version = std::max(version, step.version);
  }
  return version;
}

}  // namespace quantize::tflite
