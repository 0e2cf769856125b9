#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "passes/targets/tflite/layer_operator.h"

namespace quantize::tflite {
namespace {

// A layer that stays in float takes its bias with it.
absl::Status FloatLayer(Translation& out, const Node& node, Op op) {
  ASSIGN_OR_RETURN(const LayerOperator form, LayerOperator::For(node));
  const Shape& filter = node.input(1).shape();
  const absl::StatusOr<Layer> layer = MatchLayer(node);
  const int64_t channels = filter.dim(-1) * (form.kind == Layer::Kind::kDepthwise ? filter.dim(2) : 1);
  const TensorId x = form.PadInput(out, out.Real(node.input(0)));
  const TensorId weights = form.Arrange(out, out.Real(node.input(1)));
  const TensorId bias = out.Constant(Tensor::Vector(layer.ok() ? layer->Bias() : std::vector<float>(channels)));
  Options options = form.OptionsWith(out, Activation::NONE);
  const bool is_grouped = op == Op::CONV_2D && !Compatible(node.input(0).shape().dim(3), filter.dim(2));
  if (is_grouped) options.version = 6;
  RETURN_IF_ERROR(out.Emit(node, op, {x, weights, bias}, options));
  return layer.ok() ? out.Set(layer->output(), out.Held(node.output())) : absl::OkStatus();
}

absl::Status MatrixProduct(Translation& out, const Node& node, Op op) {
  if (node.Is("MatMul") && MatchLayer(node).ok()) return FloatLayer(out, node, Op::FULLY_CONNECTED);
  const Options options =
      lite::CreateBatchMatMulOptions(out.file(), node.attr<bool>("transpose_a") || node.attr<bool>("adj_x"),
                                     node.attr<bool>("transpose_b") || node.attr<bool>("adj_y"));
  return out.Emit(node, op, {out.Real(node.input(0)), out.Real(node.input(1))}, options);
}

absl::Status VolumeConvolution(Translation& out, const Node& node, Op op) {
  if (node.attr<std::string>("data_format", "NDHWC") != "NDHWC") return Unsupported("its layout is not NDHWC");
  const Ints strides = node.attr<Ints>("strides"), dilations = node.attr<Ints>("dilations", Ints(5, 1));
  const auto padding = node.attr<std::string>("padding") == "SAME" ? lite::Padding::SAME : lite::Padding::VALID;
  const Options options = lite::CreateConv3DOptions(out.file(), padding, strides[1], strides[3], strides[2],
                                                    Activation::NONE, dilations[1], dilations[3], dilations[2]);
  return out.Emit(node, op, {out.Real(node.input(0)), out.Real(node.input(1))}, options);
}

absl::Status Pool(Translation& out, const Node& node, Op op) {
  ASSIGN_OR_RETURN(const Window window, ParseWindow(node));
  return out.Emit(node, op, DataAndIndices(out, node), PoolOptions(out, window));
}

absl::Status LocalResponse(Translation& out, const Node& node, Op op) {
  const Options options = lite::CreateLocalResponseNormalizationOptions(
      out.file(), node.attr<int64_t>("depth_radius", 5), node.attr<float>("bias", 1), node.attr<float>("alpha", 1),
      node.attr<float>("beta", 0.5f));
  return out.Emit(node, op, DataAndIndices(out, node), options);
}

absl::Status Softmax(Translation& out, const Node& node, Op op) {
  return out.Emit(node, op, DataAndIndices(out, node), lite::CreateSoftmaxOptions(out.file(), 1));
}

absl::Status Reduce(Translation& out, const Node& node, Op op) {
  TensorIds inputs = DataAndIndices(out, node);
  const Options options = lite::CreateReducerOptions(out.file(), node.attr<bool>("keep_dims"));
  if (!node.Is("EuclideanNorm")) return out.Emit(node, op, inputs, options);
  inputs[0] = out.Compute(Op::SQUARE, {inputs[0]});
  return out.Emit(node, Op::SQRT, {out.Apply(op, inputs, out.Like(node.output()), options)});
}

absl::Status FindBest(Translation& out, const Node& node, Op op) {
  const lite::TensorType type = *FileType(node.output().dtype());
  if (type != lite::TensorType::INT32 && type != lite::TensorType::INT64)
    return Unsupported("its result is %s", ToString(node.output().dtype()));
  const Options options = op == Op::ARG_MAX ? Options(lite::CreateArgMaxOptions(out.file(), type))
                                            : Options(lite::CreateArgMinOptions(out.file(), type));
  return out.Emit(node, op, DataAndIndices(out, node), options);
}

absl::Status TopK(Translation& out, const Node& node, Op op) {
  TensorIds inputs = DataAndIndices(out, node);
  if (node.Is("TopK")) inputs.push_back(out.Constant(Tensor::Scalar(static_cast<int32_t>(node.attr<int64_t>("k")))));
  return out.Emit(node, op, inputs);
}

absl::Status Cumsum(Translation& out, const Node& node, Op op) {
  return out.Emit(node, op, DataAndIndices(out, node),
                  lite::CreateCumsumOptions(out.file(), node.attr<bool>("exclusive"), node.attr<bool>("reverse")));
}

// TensorFlow drops a box that overlaps by more than the threshold, and none in soft mode. TensorFlow Lite drops one
// that reaches it, in either mode.
absl::StatusOr<TensorId> SuppressingOverlap(Translation& out, const Node& node) {
  constexpr float kUnreachable = 2;
  if (const Value sigma = node.input(5)) {
    if (sigma.constant() == nullptr) return Unsupported("its soft_nms_sigma is not constant");
    if (sigma.constant()->ToFloats()[0] > 0) return out.Scalar(kUnreachable);
  }
  const Value given = node.input(3);
  if (given && given.constant() == nullptr) return out.Real(given);
  const float threshold = given ? given.constant()->ToFloats()[0] : node.attr<float>("iou_threshold", 0.5f);
  // A runtime may flush the float after zero to zero.
  return out.Scalar(std::max(std::nextafter(threshold, kUnreachable), std::numeric_limits<float>::min()));
}

// The operator pads its results to the most boxes allowed, and counts the valid ones.
absl::Status SuppressBoxes(Translation& out, const Node& node, Op op) {
  ASSIGN_OR_RETURN(const TensorId overlap, SuppressingOverlap(out, node));
  TensorIds inputs = {out.Real(node.input(0)), out.Real(node.input(1)), out.Real(node.input(2)), overlap};
  for (int i = 4; i < node.num_inputs(); ++i) inputs.push_back(out.Real(node.input(i)));
  if (inputs.size() == 4) inputs.push_back(out.Scalar(std::numeric_limits<float>::lowest()));
  if (node.attr<bool>("pad_to_max_output_size")) return out.Emit(node, op, inputs);
  const int lists = op == Op::NON_MAX_SUPPRESSION_V5 ? 2 : 1;
  TensorIds padded;
  for (int port = 0; port < lists; ++port) padded.push_back(out.AddTensor(out.Like(node.output(port))));
  padded.push_back(out.AddTensor({DType::kInt32, Extent::Fixed({})}));
  out.AddOperation({op, inputs, padded});
  const TensorId count = out.Reshape(padded.back(), Extent::Fixed({1}));
  for (int port = 0; port < lists; ++port) {
    RETURN_IF_ERROR(out.Set(node.output(port),
                            out.Apply(Op::SLICE, {padded[port], out.Indices({0}), count}, out.Like(padded[port]))));
  }
  return out.Set(node.output(lists), padded.back());
}

// As the transform of images that are one row high.
absl::Status RealFft(Translation& out, const Node& node, Op op) {
  const Tensor* length = node.input(1).constant();
  const int64_t size = node.input(0).shape().dim(-1), bins = node.output().shape().dim(-1);
  const Dims& dims = node.output().shape().dims();
  if (length == nullptr || !std::has_single_bit<uint64_t>(length->ToInts()[0]))
    return Unsupported("its length is not a constant power of two");
  if (size <= 0 || std::count(dims.begin(), dims.end(), kUnknownDim) > 1)
    return Unsupported("too few of its sizes are known");
  const Extent result = out.Like(node.output()).extent;
  const auto rows = [&](int64_t width) {
    return Extent{Dims{kUnknownDim, 1, width}, {NumElements(result.initial) / bins, 1, width}};
  };
  const TensorId signals = out.Reshape(out.Real(node.input(0)), rows(size));
  const TensorId spectra =
      out.Apply(op, {signals, out.Indices({1, length->ToInts()[0]})}, {DType::kComplex64, rows(bins)});
  return out.Set(node.output(), out.Reshape(spectra, result));
}

}  // namespace

std::vector<OpRule> NetworkRules() {
  using enum lite::BuiltinOperator;
  return {
      {"Conv2D", FloatLayer, CONV_2D, kFloat},
      {"DepthwiseConv2dNative", FloatLayer, DEPTHWISE_CONV_2D, kFloat},
      {"Conv3D", VolumeConvolution, CONV_3D, kFloat},
      {"MatMul BatchMatMul BatchMatMulV2 BatchMatMulV3", MatrixProduct, BATCH_MATMUL, kFloat, 5},
      {"MaxPool", Pool, MAX_POOL_2D, kFloat},
      {"AvgPool", Pool, AVERAGE_POOL_2D, kFloat},
      {"LRN", LocalResponse, LOCAL_RESPONSE_NORMALIZATION, kFloat},
      {"Softmax", Softmax, SOFTMAX, kFloat},
      {"LogSoftmax", Direct, LOG_SOFTMAX, kFloat},
      {"Mean", Reduce, MEAN, kNumbers},
      {"Sum", Reduce, SUM, kNumbers},
      {"Prod", Reduce, REDUCE_PROD, kNumbers},
      {"Max", Reduce, REDUCE_MAX, kNumbers},
      {"Min", Reduce, REDUCE_MIN, kNumbers},
      {"Any", Reduce, REDUCE_ANY, kBool},
      {"All", Reduce, REDUCE_ALL, kBool},
      {"EuclideanNorm", Reduce, SUM, kFloat},
      {"ArgMax", FindBest, ARG_MAX, kFloat | kInt32 | kBytes},
      {"ArgMin", FindBest, ARG_MIN, kFloat | kInt32 | kBytes},
      {"TopK TopKV2", TopK, TOPK_V2, kNumbers},
      {"Cumsum", Cumsum, CUMSUM, kNumbers},
      {"NonMaxSuppression NonMaxSuppressionV2 NonMaxSuppressionV3 NonMaxSuppressionV4", SuppressBoxes,
       NON_MAX_SUPPRESSION_V4, kFloat},
      {"NonMaxSuppressionV5", SuppressBoxes, NON_MAX_SUPPRESSION_V5, kFloat},
      {"RFFT", RealFft, RFFT2D, kFloat},
  };
}

}  // namespace quantize::tflite
