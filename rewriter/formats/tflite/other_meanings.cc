#include <cmath>
#include <numbers>

#include "rewriter/formats/tflite/step.h"

namespace quantize::tflite_reader {
namespace {

using absl::string_view;

Value ReadPlain(Step& step, string_view name) { return step.Add(name, step.Inputs()); }

// For an op whose result has another type than its operands.
Value ReadTest(Step& step, string_view name) { return step.graph().Add(name, step.Inputs()); }

template <class Table>
Value ReadActivated(Step& step, string_view name) {
  return step.Activate(step.Add(name, step.Inputs()), step.options<Table>().fused_activation_function());
}

Value ReadDivision(Step& step, string_view name) {
  return ReadActivated<lite::DivOptions>(step, IsInteger(step.dtype()) ? "TruncateDiv" : name);
}

Value ReadCast(Step& step, string_view name) {
  const DType from = DTypeFor(step.operand(0).type());
  return step.graph().Add(name, step.Inputs(), {{"SrcT", from}, {"DstT", step.dtype()}});
}

// The rounding comes with the result's tensor. Half floats are dequantized too.
Value ReadGridChange(Step& step, string_view name) {
  return step.operand(0).type() == lite::TensorType::FLOAT16 ? ReadCast(step, name) : step.Input(0);
}

template <int kLow>
Value ReadClamp(Step& step, string_view name) {
  return step.Add(name, {step.Input(0), step.Scalar(kLow), step.Scalar(1)});
}

Value ReadHardSwish(Step& step, string_view /*name*/) {
  const Value x = step.Input(0);
  const Value gate = step.Add("Relu6", {step.Add("AddV2", {x, step.Scalar(3)})});
  return step.Add("Mul", {x, step.Add("Mul", {gate, step.Scalar(1.0f / 6)})});
}

Value ReadGelu(Step& step, string_view /*name*/) {
  const Value x = step.Input(0);
  const auto times = [&](Value value, double factor) {
    return step.Add("Mul", {value, step.Scalar(static_cast<float>(factor))});
  };
  Value curve = step.Add("Erf", {times(x, 1 / std::numbers::sqrt2)});
  if (step.options<lite::GeluOptions>().approximate()) {
    const Value cubic = step.Add("AddV2", {x, times(step.Add("Mul", {step.Add("Square", {x}), x}), 0.044715)});
    curve = step.Add("Tanh", {times(cubic, std::sqrt(2 / std::numbers::pi))});
  }
  return step.Add("Mul", {times(x, 0.5), step.Add("AddV2", {curve, step.Scalar(1)})});
}

Value ReadPrelu(Step& step, string_view /*name*/) {
  const Value below = step.Add("Mul", {step.Add("Minimum", {step.Input(0), step.Scalar(0)}), step.Input(1)});
  return step.Add("AddV2", {step.Add("Relu", {step.Input(0)}), below});
}

Value ReadLeakyRelu(Step& step, string_view name) {
  return step.Add(name, step.Inputs(), {{"alpha", step.options<lite::LeakyReluOptions>().alpha()}});
}

Value ReadSoftmax(Step& step, string_view name) {
  const float beta = step.options<lite::SoftmaxOptions>().beta();
  return step.Add(name, {beta == 1 ? step.Input(0) : step.Add("Mul", {step.Input(0), step.Scalar(beta)})});
}

Value ReadL2Normalization(Step& step, string_view name) {
  const Value norm = step.Add(name, {step.Input(0), step.graph().Indices({-1})}, {{"keep_dims", true}});
  return step.Add("RealDiv", {step.Input(0), step.Add("Maximum", {norm, step.Scalar(1e-6f)})});
}

Value ReadLocalResponse(Step& step, string_view name) {
  const auto& options = step.options<lite::LocalResponseNormalizationOptions>();
  return step.Add(name, step.Inputs(),
                  {{"depth_radius", int64_t{options.radius()}},
                   {"bias", options.bias()},
                   {"alpha", options.alpha()},
                   {"beta", options.beta()}});
}

Value ReadReduction(Step& step, string_view name) {
  return step.Add(name, step.Inputs(), {{"keep_dims", step.options<lite::ReducerOptions>().keep_dims()}});
}

// The file may give an axis as a vector of one.
Value AxisInput(Step& step, int index) {
  return step.graph().Add("Reshape", {step.Input(index), step.graph().Indices({})});
}

Value ReadBestIndex(Step& step, string_view name) {
  return step.graph().Add(name, {step.Input(0), AxisInput(step, 1)}, {{"output_type", step.dtype()}});
}

Value ReadCumsum(Step& step, string_view name) {
  const auto& options = step.options<lite::CumsumOptions>();
  return step.Add(name, {step.Input(0), AxisInput(step, 1)},
                  {{"exclusive", options.exclusive()}, {"reverse", options.reverse()}});
}

Value ReadShape(Step& step, string_view name) {
  return step.graph().Add(name, step.Inputs(), {{"out_type", step.dtype()}});
}

Value ReadReshape(Step& step, string_view name) {
  return step.Add(
      name, {step.Input(0), step.has_input(1)
                                ? step.Input(1)
                                : step.graph().Indices(IntsOf(step.options<lite::ReshapeOptions>().new_shape()))});
}

Value ReadSqueeze(Step& step, string_view name) {
  return step.Add(name, step.Inputs(), {{"squeeze_dims", IntsOf(step.options<lite::SqueezeOptions>().squeeze_dims())}});
}

Value ReadStridedSlice(Step& step, string_view name) {
  const auto& options = step.options<lite::StridedSliceOptions>();
  if (options.offset()) return step.Take(Unsupported("its ends are offsets"));
  return step.Add(name, step.Inputs(),
                  {{"begin_mask", int64_t{options.begin_mask()}},
                   {"end_mask", int64_t{options.end_mask()}},
                   {"ellipsis_mask", int64_t{options.ellipsis_mask()}},
                   {"new_axis_mask", int64_t{options.new_axis_mask()}},
                   {"shrink_axis_mask", int64_t{options.shrink_axis_mask()}}});
}

Value ReadConcatenation(Step& step, string_view name) {
  const auto& options = step.options<lite::ConcatenationOptions>();
  std::vector<Value> inputs = step.Inputs();
  inputs.push_back(step.graph().Const(Tensor::Scalar(options.axis())));
  return step.Activate(step.Add(name, inputs, {{"N", int64_t{step.num_inputs()}}}),
                       options.fused_activation_function());
}

Value ReadPack(Step& step, string_view name) {
  return step.Add(name, step.Inputs(),
                  {{"N", int64_t{step.num_inputs()}}, {"axis", int64_t{step.options<lite::PackOptions>().axis()}}});
}

Value ReadUnpack(Step& step, string_view name) {
  const auto& options = step.options<lite::UnpackOptions>();
  if (options.num() != step.num_outputs()) return step.Take(InvalidArgument("it miscounts its outputs"));
  return step.Add(name, step.Inputs(), {{"num", int64_t{options.num()}}, {"axis", int64_t{options.axis()}}});
}

template <class Table, int kAxis>
Value ReadSplit(Step& step, string_view name) {
  if (step.options<Table>().num_splits() != step.num_outputs())
    return step.Take(InvalidArgument("it miscounts its outputs"));
  std::vector<Value> inputs = step.Inputs();
  inputs[kAxis] = AxisInput(step, kAxis);
  return step.Add(name, inputs, {{"num_split", int64_t{step.num_outputs()}}});
}

Value ReadMirrorPad(Step& step, string_view name) {
  const bool reflects = step.options<lite::MirrorPadOptions>().mode() == lite::MirrorPadMode::REFLECT;
  return step.Add(name, step.Inputs(), {{"mode", std::string(reflects ? "REFLECT" : "SYMMETRIC")}});
}

template <class Table>
Value ReadBlocks(Step& step, string_view name) {
  return step.Add(name, step.Inputs(), {{"block_size", int64_t{step.options<Table>().block_size()}}});
}

template <class Table>
Value ReadResize(Step& step, string_view name) {
  const auto& options = step.options<Table>();
  return step.Add(name, step.Inputs(),
                  {{"align_corners", options.align_corners()}, {"half_pixel_centers", options.half_pixel_centers()}});
}

Value ReadGather(Step& step, string_view name) {
  const auto& options = step.options<lite::GatherOptions>();
  return step.graph().Add(name, {step.Input(0), step.Input(1), step.graph().Const(Tensor::Scalar(options.axis()))},
                          {{"Tparams", step.dtype()}, {"batch_dims", int64_t{options.batch_dims()}}});
}

Value ReadOneHot(Step& step, string_view name) {
  return step.Add(name, step.Inputs(), {{"axis", int64_t{step.options<lite::OneHotOptions>().axis()}}});
}

Value ReadReverseSequence(Step& step, string_view name) {
  const auto& options = step.options<lite::ReverseSequenceOptions>();
  return step.Add(name, step.Inputs(),
                  {{"seq_dim", int64_t{options.seq_dim()}}, {"batch_dim", int64_t{options.batch_dim()}}});
}

Value ReadSuppression(Step& step, string_view name) {
  return step.graph().Float(name, step.Inputs(), {{"pad_to_max_output_size", true}});
}

Value ReadRowFft(Step& step, string_view name) {
  const Tensor* lengths = step.Input(1).constant();
  const Dims dims = IntsOf(step.operand(0).shape());
  if (lengths == nullptr || lengths->size() != 2 || lengths->ToInts()[0] != 1 || dims.size() < 2 ||
      dims[dims.size() - 2] != 1) {
    return step.Take(Unsupported("it transforms along two axes"));
  }
  return step.graph().Add(name, {step.Input(0), step.graph().Indices({lengths->ToInts()[1]})});
}

}  // namespace

std::vector<OperatorMeaning> OtherMeanings() {
  using enum lite::BuiltinOperator;
  using enum Grids;
  return {
      {QUANTIZE, "Cast", ReadGridChange, 1, kUnchecked},
      {DEQUANTIZE, "Cast", ReadGridChange, 1, kUnchecked},
      {CAST, "Cast", ReadCast, 1},

      {RELU, "Relu", ReadPlain, 1},
      {RELU6, "Relu6", ReadPlain, 1},
      {RELU_0_TO_1, "ClipByValue", ReadClamp<0>, 1},
      {RELU_N1_TO_1, "ClipByValue", ReadClamp<-1>, 1},
      {LEAKY_RELU, "LeakyRelu", ReadLeakyRelu, 1},
      {PRELU, "", ReadPrelu, 2},
      {HARD_SWISH, "", ReadHardSwish, 1},
      {GELU, "", ReadGelu, 1},
      {ELU, "Elu", ReadPlain, 1},
      {LOGISTIC, "Sigmoid", ReadPlain, 1, kUnit},
      {TANH, "Tanh", ReadPlain, 1, kSignedUnit},
      {SOFTMAX, "Softmax", ReadSoftmax, 1, kUnit},
      {LOG_SOFTMAX, "LogSoftmax", ReadPlain, 1},
      {L2_NORMALIZATION, "EuclideanNorm", ReadL2Normalization, 1, kSignedUnit},
      {LOCAL_RESPONSE_NORMALIZATION, "LRN", ReadLocalResponse, 1},
      {ABS, "Abs", ReadPlain, 1},
      {NEG, "Neg", ReadPlain, 1},
      {SIGN, "Sign", ReadPlain, 1},
      {SQUARE, "Square", ReadPlain, 1},
      {SQRT, "Sqrt", ReadPlain, 1},
      {RSQRT, "Rsqrt", ReadPlain, 1},
      {EXP, "Exp", ReadPlain, 1},
      {LOG, "Log", ReadPlain, 1},
      {SIN, "Sin", ReadPlain, 1},
      {COS, "Cos", ReadPlain, 1},
      {FLOOR, "Floor", ReadPlain, 1},
      {CEIL, "Ceil", ReadPlain, 1},
      {ROUND, "Round", ReadPlain, 1},
      {ZEROS_LIKE, "ZerosLike", ReadPlain, 1},
      {LOGICAL_NOT, "LogicalNot", ReadTest, 1},
      {REAL, "Real", ReadTest, 1},
      {IMAG, "Imag", ReadTest, 1},
      {COMPLEX_ABS, "ComplexAbs", ReadTest, 1},
      {RFFT2D, "RFFT", ReadRowFft, 2},

      {ADD, "AddV2", ReadActivated<lite::AddOptions>, 2},
      {SUB, "Sub", ReadActivated<lite::SubOptions>, 2},
      {MUL, "Mul", ReadActivated<lite::MulOptions>, 2},
      {DIV, "RealDiv", ReadDivision, 2},
      {ADD_N, "AddN", ReadPlain, 1},
      {FLOOR_DIV, "FloorDiv", ReadPlain, 2},
      {FLOOR_MOD, "FloorMod", ReadPlain, 2},
      {POW, "Pow", ReadPlain, 2},
      {ATAN2, "Atan2", ReadPlain, 2},
      {SQUARED_DIFFERENCE, "SquaredDifference", ReadPlain, 2},
      {MAXIMUM, "Maximum", ReadPlain, 2, kShared},
      {MINIMUM, "Minimum", ReadPlain, 2, kShared},
      {EQUAL, "Equal", ReadTest, 2},
      {NOT_EQUAL, "NotEqual", ReadTest, 2},
      {LESS, "Less", ReadTest, 2},
      {LESS_EQUAL, "LessEqual", ReadTest, 2},
      {GREATER, "Greater", ReadTest, 2},
      {GREATER_EQUAL, "GreaterEqual", ReadTest, 2},
      {LOGICAL_AND, "LogicalAnd", ReadTest, 2},
      {LOGICAL_OR, "LogicalOr", ReadTest, 2},
      {SELECT, "Select", ReadPlain, 3, kShared},
      {SELECT_V2, "SelectV2", ReadPlain, 3, kShared},

      {MEAN, "Mean", ReadReduction, 2},
      {SUM, "Sum", ReadReduction, 2},
      {REDUCE_PROD, "Prod", ReadReduction, 2},
      {REDUCE_MAX, "Max", ReadReduction, 2, kShared},
      {REDUCE_MIN, "Min", ReadReduction, 2, kShared},
      {REDUCE_ANY, "Any", ReadReduction, 2},
      {REDUCE_ALL, "All", ReadReduction, 2},
      {ARG_MAX, "ArgMax", ReadBestIndex, 2},
      {ARG_MIN, "ArgMin", ReadBestIndex, 2},
      {CUMSUM, "Cumsum", ReadCumsum, 2},
      {TOPK_V2, "TopKV2", ReadPlain, 2, kShared, 2},
      {NON_MAX_SUPPRESSION_V4, "NonMaxSuppressionV4", ReadSuppression, 5, kAny, 2},
      {NON_MAX_SUPPRESSION_V5, "NonMaxSuppressionV5", ReadSuppression, 6, kAny, 3},

      {SHAPE, "Shape", ReadShape, 1},
      {RANK, "Rank", ReadTest, 1},
      {RESHAPE, "Reshape", ReadReshape, 1, kShared},
      {SQUEEZE, "Squeeze", ReadSqueeze, 1, kShared},
      {EXPAND_DIMS, "ExpandDims", ReadPlain, 2, kShared},
      {TRANSPOSE, "Transpose", ReadPlain, 2, kShared},
      {BROADCAST_TO, "BroadcastTo", ReadPlain, 2, kShared},
      {TILE, "Tile", ReadPlain, 2, kShared},
      {SLICE, "Slice", ReadPlain, 3, kShared},
      {STRIDED_SLICE, "StridedSlice", ReadStridedSlice, 4, kShared},
      {REVERSE_V2, "ReverseV2", ReadPlain, 2, kShared},
      {REVERSE_SEQUENCE, "ReverseSequence", ReadReverseSequence, 2, kShared},
      {CONCATENATION, "ConcatV2", ReadConcatenation, 1, kShared},
      {PACK, "Pack", ReadPack, 1, kShared},
      {UNPACK, "Unpack", ReadUnpack, 1, kShared, 0},
      {SPLIT, "Split", ReadSplit<lite::SplitOptions, 0>, 2, kShared, 0},
      {SPLIT_V, "SplitV", ReadSplit<lite::SplitVOptions, 2>, 3, kShared, 0},
      {PAD, "Pad", ReadPlain, 2, kShared},
      {PADV2, "PadV2", ReadPlain, 3, kShared},
      {MIRROR_PAD, "MirrorPad", ReadMirrorPad, 2, kShared},
      {DEPTH_TO_SPACE, "DepthToSpace", ReadBlocks<lite::DepthToSpaceOptions>, 1, kShared},
      {SPACE_TO_DEPTH, "SpaceToDepth", ReadBlocks<lite::SpaceToDepthOptions>, 1, kShared},
      {SPACE_TO_BATCH_ND, "SpaceToBatchND", ReadPlain, 3, kShared},
      {BATCH_TO_SPACE_ND, "BatchToSpaceND", ReadPlain, 3, kShared},
      {RESIZE_BILINEAR, "ResizeBilinear", ReadResize<lite::ResizeBilinearOptions>, 2, kShared},
      {RESIZE_NEAREST_NEIGHBOR, "ResizeNearestNeighbor", ReadResize<lite::ResizeNearestNeighborOptions>, 2, kShared},
      {GATHER, "GatherV2", ReadGather, 2, kShared},
      {GATHER_ND, "GatherNd", ReadTest, 2, kShared},
      {SCATTER_ND, "ScatterNd", ReadPlain, 3},
      {ONE_HOT, "OneHot", ReadOneHot, 4},
      {WHERE, "Where", ReadTest, 1},
      {FILL, "Fill", ReadPlain, 2, kShared},
      {RANGE, "Range", ReadTest, 3},
  };
}

}  // namespace quantize::tflite_reader
