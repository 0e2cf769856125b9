#include <algorithm>

#include "rewriter/formats/tflite/step.h"

namespace quantize::tflite_reader {
namespace {

template <class Table>
Attrs WindowAttrs(const Table& options) {
  return {{"padding", std::string(options.padding() == lite::Padding::SAME ? "SAME" : "VALID")},
          {"strides", Ints{1, options.stride_h(), options.stride_w(), 1}}};
}

template <class Table>
Attrs DilatedAttrs(const Table& options) {
  Attrs attrs = WindowAttrs(options);
  attrs["dilations"] = Ints{1, options.dilation_h_factor(), options.dilation_w_factor(), 1};
  return attrs;
}

// Input 1, whose output channels run along `axis`, with that axis last.
absl::StatusOr<Value> ReadFilter(Step& step, int rank, int axis) {
  const lite::Tensor& filter = step.operand(1);
  const Dims dims = IntsOf(filter.shape());
  if (std::ssize(dims) != rank || NumElements(dims) <= 0)
    return InvalidArgument("its weights have the shape %s", ToString(dims));
  const std::optional<ImportedGrid> grid = GridOf(filter);
  if (!grid && GridOf(step.operand(0))) return InvalidArgument("it multiplies codes by weights that are not quantized");
  if (!grid || SizeOf(grid->dtype) != 1 || !IsStored(step.model(), filter)) {
    return axis > 0 ? step.Input(1)
                    : step.Add("Transpose",
                               {step.Input(1), step.graph().Indices(rank == 2 ? Ints{1, 0} : Ints{1, 2, 3, 0})});
  }
  ASSIGN_OR_RETURN(const Tensor codes, At("its weights", StoredElements(step.model(), filter)));
  const bool is_symmetric =
      std::all_of(grid->zero_points.begin(), grid->zero_points.end(), [](int64_t zero) { return zero == 0; });
  if (grid->dtype == DType::kInt8 && !is_symmetric) return InvalidArgument("its int8 weights have a zero point");
  if (grid->scales.size() > 1 && filter.quantization()->quantized_dimension() != axis) {
    return InvalidArgument("the scales of its weights do not run along its output channels");
  }
  return At("its weights", step.graph().Weights(axis > 0 ? codes : FirstAxisLast(codes), *grid));
}

// The kernels add an int32 bias to their sums as it is, whatever scale the file gives it.
absl::StatusOr<Value> ReadBias(Step& step, int data, int bias) {
  const std::optional<ImportedGrid> input = GridOf(step.operand(data)), weights = GridOf(step.operand(1));
  if (!input || !weights) return step.Input(bias);
  ASSIGN_OR_RETURN(const Tensor steps, At("its bias", StoredElements(step.model(), step.operand(bias))));
  if (steps.dtype() != DType::kInt32) return InvalidArgument("its bias is %s, not int32", ToString(steps.dtype()));
  std::vector<float> values;
  for (const int32_t count : steps.values<int32_t>()) {
    values.push_back(
        static_cast<float>(count * double{input->scales[0]} * weights->scales[values.size() % weights->scales.size()]));
  }
  return step.graph().Const(Tensor::Vector(values));
}

Value FinishLayer(Step& step, Value product, lite::ActivationFunctionType activation, int data = 0, int bias = 2) {
  if (step.has_input(bias)) product = step.Add("BiasAdd", {product, step.Take(ReadBias(step, data, bias))});
  return step.Activate(product, activation);
}

Value ReadConvolution(Step& step, absl::string_view name) {
  const auto& options = step.options<lite::Conv2DOptions>();
  const Value product = step.Add(name, {step.Input(0), step.Take(ReadFilter(step, 4, 0))}, DilatedAttrs(options));
  return FinishLayer(step, product, options.fused_activation_function());
}

Value ReadDepthwise(Step& step, absl::string_view name) {
  const auto& options = step.options<lite::DepthwiseConv2DOptions>();
  const Value filter = step.Take(ReadFilter(step, 4, 3));
  if (!step.status().ok()) return filter;
  const Dims dims = IntsOf(step.operand(1).shape()), input = IntsOf(step.operand(0).shape());
  if (input.size() != 4) return step.Take(InvalidArgument("its input has %d axes instead of 4", input.size()));
  // The interpreter ignores the option depth_multiplier, and so converters need not set it.
  const Value shaped = step.Add("Reshape", {filter, step.graph().Indices({dims[1], dims[2], input[3], -1})});
  return FinishLayer(step, step.Add(name, {step.Input(0), shaped}, DilatedAttrs(options)),
                     options.fused_activation_function());
}

Value ReadDense(Step& step, absl::string_view name) {
  const auto& options = step.options<lite::FullyConnectedOptions>();
  if (options.weights_format() != 0) return step.Take(Unsupported("its weights are shuffled"));
  const Value weights = step.Take(ReadFilter(step, 2, 0));
  if (!step.status().ok()) return weights;
  const Dims dims = IntsOf(step.operand(0).shape());
  const int64_t depth = step.operand(1).shape()->Get(1);
  Value x = step.Input(0);
  const bool keeps_axes = options.keep_num_dims() && dims.size() != 2;
  if (!keeps_axes && (dims.size() != 2 || dims[1] != depth))
    x = step.Add("Reshape", {x, step.graph().Indices({-1, depth})});
  return FinishLayer(step, step.Add(keeps_axes ? "BatchMatMulV2" : name, {x, weights}),
                     options.fused_activation_function());
}

Value ReadTransposedConvolution(Step& step, absl::string_view name) {
  const auto& options = step.options<lite::TransposeConvOptions>();
  const Value filter = step.Add("Transpose", {step.Input(1), step.graph().Indices({1, 2, 0, 3})});
  const Value product = step.Add(name, {step.Input(0), filter, step.Input(2)}, WindowAttrs(options));
  return FinishLayer(step, product, options.fused_activation_function(), 2, 3);
}

Value ReadVolumeConvolution(Step& step, absl::string_view name) {
  const auto& options = step.options<lite::Conv3DOptions>();
  Attrs attrs = WindowAttrs(options);
  attrs["strides"] = Ints{1, options.stride_d(), options.stride_h(), options.stride_w(), 1};
  attrs["dilations"] =
      Ints{1, options.dilation_d_factor(), options.dilation_h_factor(), options.dilation_w_factor(), 1};
  return FinishLayer(step, step.Add(name, {step.Input(0), step.Input(1)}, attrs), options.fused_activation_function());
}

Value ReadMatrixProduct(Step& step, absl::string_view name) {
  const auto& options = step.options<lite::BatchMatMulOptions>();
  return step.Add(name, step.Inputs(), {{"adj_x", options.adj_x()}, {"adj_y", options.adj_y()}});
}

Value ReadPool(Step& step, absl::string_view name) {
  const auto& options = step.options<lite::Pool2DOptions>();
  Attrs attrs = WindowAttrs(options);
  attrs["ksize"] = Ints{1, options.filter_height(), options.filter_width(), 1};
  return step.Activate(step.Add(name, step.Inputs(), attrs), options.fused_activation_function());
}

}  // namespace

std::vector<OperatorMeaning> LayerMeanings() {
  using enum lite::BuiltinOperator;
  return {
      {CONV_2D, "Conv2D", ReadConvolution, 2, Grids::kLayer},
      {DEPTHWISE_CONV_2D, "DepthwiseConv2dNative", ReadDepthwise, 2, Grids::kLayer},
      {FULLY_CONNECTED, "MatMul", ReadDense, 2, Grids::kLayer},
      {TRANSPOSE_CONV, "Conv2DBackpropInput", ReadTransposedConvolution, 3, Grids::kLayer},
      {CONV_3D, "Conv3D", ReadVolumeConvolution, 2},
      {BATCH_MATMUL, "BatchMatMulV2", ReadMatrixProduct, 2, Grids::kLayer},
      {MAX_POOL_2D, "MaxPool", ReadPool, 1, Grids::kShared},
      {AVERAGE_POOL_2D, "AvgPool", ReadPool, 1, Grids::kShared},
  };
}

}  // namespace quantize::tflite_reader
