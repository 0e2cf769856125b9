// Quantization, convolutions, matrix products, pooling and resizing.

#include <algorithm>
#include <cmath>

#include "rewriter/formats/onnx/importer.h"
#include "rewriter/ops/strided.h"

namespace quantize::onnx {
namespace {

// From the scale and zero point of QuantizeLinear or DequantizeLinear.
absl::StatusOr<ImportedGrid> GridOfInputs(const Importer& in, DType dtype) {
  if (in.constant(1) == nullptr || (in.Has(2) && in.constant(2) == nullptr)) {
    return Unsupported("its scale or zero point is not constant");
  }
  ImportedGrid grid{dtype, in.constant(1)->ToFloats()};
  grid.zero_points = in.Has(2) ? in.constant(2)->ToInts() : Ints(grid.scales.size());
  if (!IsInteger(dtype) || SizeOf(dtype) > 4 || (in.Has(2) && in.input(2).dtype != dtype)) {
    return InvalidArgument("its codes and zero point are not of one integer type");
  }
  if (grid.scales.empty() || grid.scales.size() != grid.zero_points.size()) {
    return InvalidArgument("it has %d scales and %d zero points", grid.scales.size(), grid.zero_points.size());
  }
  return grid;
}

absl::Status ReadQuantize(Importer& in) {
  ASSIGN_OR_RETURN(const ImportedGrid grid, GridOfInputs(in, in.Has(2) ? in.input(2).dtype : DType::kUint8));
  ASSIGN_OR_RETURN(const Value rounded, in.Round(in.AsHeld(0), grid));
  return in.Yield({.value = rounded, .dtype = grid.dtype, .is_nhwc = in.input(0).is_nhwc, .grid = grid});
}

absl::Status ReadDequantize(Importer& in) {
  const Imported codes = in.input(0);
  ASSIGN_OR_RETURN(const ImportedGrid grid, GridOfInputs(in, codes.dtype));
  auto axis = in.operation().attr<int64_t>("axis", 1);
  if (const Tensor* stored = in.constant(0)) {
    axis += axis < 0 ? stored->rank() : 0;
    if (grid.scales.size() > 1 && (axis < 0 || axis >= stored->rank() || stored->dims()[axis] != grid.scales.size())) {
      return InvalidArgument("it has %d scales for the shape %s", grid.scales.size(), ToString(stored->dims()));
    }
    return in.Yield({.stored = *stored, .grid = grid, .grid_axis = axis});
  }
  if (codes.HoldsCodesOf(grid)) return in.Yield({codes.value, DType::kFloat, codes.is_nhwc});
  if (codes.grid && codes.grid->zero_points == grid.zero_points) {
    const Value ratio = in.Const(Tensor::Scalar(grid.scales[0] / codes.grid->scales[0]));
    ASSIGN_OR_RETURN(const Value scaled, in.Round(in.Float("Mul", {codes.value, ratio}), grid));
    return in.Yield({scaled, DType::kFloat, codes.is_nhwc});
  }
  if (grid.scales.size() > 1 && axis != -1) return Unsupported("its scales run along an axis other than -1");
  return in.Yield({in.Dequantized(in.operation().inputs[0], grid), DType::kFloat});
}

// FakeQuant has no negative scales, but gives the same values from the mirrored codes.
Tensor MirrorNegativeChannels(const Tensor& codes, ImportedGrid& grid) {
  if (std::none_of(grid.scales.begin(), grid.scales.end(), [](float scale) { return scale < 0; })) return codes;
  const int64_t ends = grid.dtype == DType::kInt8 ? -1 : 255;
  Ints mirrored = codes.ToInts();
  for (size_t channel = 0; channel < grid.scales.size(); ++channel) {
    if (!(grid.scales[channel] < 0)) continue;
    for (size_t i = channel; i < mirrored.size(); i += grid.scales.size()) mirrored[i] = ends - mirrored[i];
    grid.scales[channel] = -grid.scales[channel];
    grid.zero_points[channel] = ends - grid.zero_points[channel];
  }
  return Tensor::Of(codes.dims(), mirrored);
}

// Input 1 with its axes reordered so that the output channels come last.
absl::StatusOr<Value> LayerWeights(Importer& in, const Ints& permutation) {
  const Imported& weights = in.input(1);
  if (!weights.stored) return in.Transposed(in.Plain(1), weights.dtype, permutation);
  if (weights.stored->rank() != permutation.size() || weights.stored->size() == 0) {
    return InvalidArgument("its weights have the shape %s", ToString(weights.stored->dims()));
  }
  if (!weights.grid || SizeOf(weights.grid->dtype) > 1 ||
      (weights.grid->scales.size() > 1 && weights.grid_axis != permutation.back())) {
    return in.Const(ops::Transpose(StoredValues(weights), permutation));
  }
  ImportedGrid grid = *weights.grid;
  const Tensor codes = MirrorNegativeChannels(ops::Transpose(*weights.stored, permutation), grid);
  return in.Weights(codes, grid);
}

// A window over two or three spatial axes, in TensorFlow's terms.
struct ImportedWindow {
  int spatial = 2;
  Attrs attrs;
  // Before and after each axis in turn, with the channels last. Empty if the attributes say all.
  Ints paddings;
};

Ints WithUnitEnds(Ints spatial) {
  spatial.insert(spatial.begin(), 1);
  spatial.push_back(1);
  return spatial;
}

absl::StatusOr<ImportedWindow> ReadWindow(const Operation& operation, size_t spatial) {
  const Ints strides = operation.attr<Ints>("strides", Ints(spatial, 1));
  const Ints dilations = operation.attr<Ints>("dilations", Ints(spatial, 1));
  const Ints pads = operation.attr<Ints>("pads", Ints(2 * spatial));
  const auto auto_pad = operation.attr<std::string>("auto_pad", "NOTSET");
  if (spatial < 2 || spatial > 3 || auto_pad == "SAME_LOWER" || operation.attr<int64_t>("ceil_mode") != 0) {
    return Unsupported("only windows of two or three axes are read, without SAME_LOWER or ceil_mode");
  }
  if (pads.size() != 2 * spatial) return InvalidArgument("it has %d pads for %d axes", pads.size(), spatial);
  ImportedWindow window{static_cast<int>(spatial),
                        {{"strides", WithUnitEnds(strides)},
                         {"dilations", WithUnitEnds(dilations)},
                         {"padding", std::string(auto_pad == "SAME_UPPER" ? "SAME" : "VALID")}}};
  if (pads == Ints(2 * spatial)) return window;
  window.paddings.resize(2 * spatial + 4);
  for (size_t i = 0; i < spatial; ++i) {
    window.paddings[2 * i + 2] = pads[i];
    window.paddings[2 * i + 3] = pads[spatial + i];
  }
  return window;
}

Value ChannelsLastInput(Importer& in, const ImportedWindow& window) {
  return window.spatial == 2 ? in.Nhwc(0) : in.Transposed(in.Plain(0), in.input(0).dtype, {0, 2, 3, 4, 1});
}

absl::Status YieldChannelsLast(Importer& in, const ImportedWindow& window, Value result) {
  return window.spatial == 2 ? in.Yield(result, true)
                             : in.Yield(in.Transposed(result, in.input(0).dtype, {0, 4, 1, 2, 3}));
}

Value PadForWindow(Importer& in, const ImportedWindow& window, Value x, float filler = 0) {
  if (window.paddings.empty()) return x;
  const Value paddings = in.Const(Tensor::Of({window.spatial + 2, 2}, window.paddings).CastTo(DType::kInt32));
  if (filler == 0) return in.Apply("Pad", {x, paddings});
  return in.Apply("PadV2", {x, paddings, in.Const(Tensor::Scalar(filler).CastTo(in.input(0).dtype))});
}

Value WithBias(Importer& in, Value product) {
  return in.Has(2) ? in.Apply("BiasAdd", {product, in.Plain(2)}) : product;
}

absl::Status ReadConv(Importer& in) {
  const std::optional<Tensor>& stored = in.input(1).stored;
  const size_t spatial = stored ? std::max(stored->rank() - 2, 0) : in.operation().attr<Ints>("kernel_shape").size();
  ASSIGN_OR_RETURN(const ImportedWindow window, ReadWindow(in.operation(), spatial));
  ASSIGN_OR_RETURN(Value filter, LayerWeights(in, spatial == 2 ? Ints{2, 3, 1, 0} : Ints{2, 3, 4, 1, 0}));
  // TensorFlow's Conv2D tells the groups from the channels.
  const auto groups = in.operation().attr<int64_t>("group", 1);
  const bool is_depthwise = spatial == 2 && groups > 1 && stored && stored->dim(1) == 1;
  if (is_depthwise) filter = in.Apply("Reshape", {filter, in.Indices({stored->dim(2), stored->dim(3), groups, -1})});
  const char* op = is_depthwise ? "DepthwiseConv2dNative" : spatial == 2 ? "Conv2D" : "Conv3D";
  const Value product = in.Apply(op, {PadForWindow(in, window, ChannelsLastInput(in, window)), filter}, window.attrs);
  return YieldChannelsLast(in, window, WithBias(in, product));
}

absl::Status ReadGemm(Importer& in) {
  const Operation& gemm = in.operation();
  if (gemm.attr<float>("alpha", 1) != 1 || gemm.attr<float>("beta", 1) != 1) return Unsupported("it has a factor");
  ASSIGN_OR_RETURN(const Value weights, LayerWeights(in, gemm.attr<int64_t>("transB") != 0 ? Ints{1, 0} : Ints{0, 1}));
  const Attrs attrs = {{"transpose_a", gemm.attr<int64_t>("transA") != 0}};
  return in.Yield(WithBias(in, in.Apply("MatMul", {in.Plain(0), weights}, attrs)));
}

absl::Status ReadMatMul(Importer& in) { return in.Yield(in.Apply("BatchMatMulV2", {in.Plain(0), in.Plain(1)})); }

absl::Status ReadPool(Importer& in) {
  const Operation& pool = in.operation();
  const Ints size = pool.attr<Ints>("kernel_shape");
  ASSIGN_OR_RETURN(ImportedWindow window, ReadWindow(pool, size.size()));
  if (pool.attrs.contains("dilations") || pool.attr<int64_t>("count_include_pad") != 0) {
    return Unsupported("it is dilated or counts its padding");
  }
  window.attrs.erase("dilations");
  window.attrs["ksize"] = WithUnitEnds(size);
  const bool is_max = pool.op == "MaxPool";
  const auto pooled = [&](Value x) {
    const std::string op = absl::StrCat(is_max ? "MaxPool" : "AvgPool", window.spatial == 3 ? "3D" : "");
    return in.Apply(op, {PadForWindow(in, window, x, is_max ? -INFINITY : 0)}, window.attrs);
  };
  const Value x = ChannelsLastInput(in, window);
  if (is_max || window.paddings.empty()) return YieldChannelsLast(in, window, pooled(x));
  // Divides by the share of each window that lies inside.
  return YieldChannelsLast(in, window, in.Apply("RealDiv", {pooled(x), pooled(in.Apply("OnesLike", {x}))}));
}

absl::Status ReadGlobalAveragePool(Importer& in) {
  return in.Yield(in.Apply("Mean", {in.Nhwc(0), in.Indices({1, 2})}, {{"keep_dims", true}}), true);
}

absl::Status ReadLrn(Importer& in) {
  const Operation& lrn = in.operation();
  const auto size = lrn.attr<int64_t>("size");
  if (size % 2 != 1) return Unsupported("its size is not odd");
  const Attrs attrs = {{"depth_radius", size / 2},
                       {"alpha", lrn.attr<float>("alpha", 1e-4f) / static_cast<float>(size)},
                       {"beta", lrn.attr<float>("beta", 0.75f)},
                       {"bias", lrn.attr<float>("bias", 1)}};
  return in.Yield(in.Apply("LRN", {in.Nhwc(0)}, attrs), true);
}

absl::Status ReadDepthMove(Importer& in) {
  const Operation& move = in.operation();
  if (move.attr<std::string>("mode", "DCR") != "DCR") return Unsupported("its mode is not DCR");
  return in.Yield(in.Apply(move.op, {in.Nhwc(0)}, {{"block_size", move.attr<int64_t>("blocksize")}}), true);
}

absl::StatusOr<Value> ResizedSize(Importer& in, Value images) {
  const auto two_from = [&](Value list, int64_t first) {
    return in.Typed(DType::kInt32, "Slice", {list, in.Indices({first}), in.Indices({2})});
  };
  if (in.Has(3)) return two_from(in.Int32(in.Plain(3), in.input(3).dtype), 2);
  ASSIGN_OR_RETURN(const Ints factors, in.ConstantInts(2));
  if (factors.size() != 4 || factors[0] != 1 || factors[1] != 1 ||
      Tensor::Vector(factors).ToFloats() != in.constant(2)->ToFloats()) {
    return Unsupported("its scales are not whole factors of the height and width");
  }
  return in.Typed(DType::kInt32, "Mul",
                  {two_from(in.Apply("Shape", {images}), 1), in.Indices({factors[2], factors[3]})});
}

absl::Status ReadResize(Importer& in) {
  const Operation& resize = in.operation();
  const auto mode = resize.attr<std::string>("mode", "nearest");
  const auto mapping = resize.attr<std::string>("coordinate_transformation_mode", "half_pixel");
  const bool aligns = mapping == "align_corners", is_centered = mapping == "half_pixel";
  bool is_tensorflows = mode == "linear";
  if (mode == "nearest") {
    is_tensorflows =
        resize.attr<std::string>("nearest_mode") == (aligns || is_centered ? "round_prefer_ceil" : "floor");
  } else if (mode == "cubic") {
    is_tensorflows = resize.attr<float>("cubic_coeff_a", -0.75f) == (is_centered ? -0.5f : -0.75f) &&
                     (resize.attr<int64_t>("exclude_outside") != 0) == is_centered;
  }
  if (!is_tensorflows || !(aligns || is_centered || mapping == "asymmetric")) {
    return Unsupported("TensorFlow has no such way of resizing");
  }
  const Value images = in.Nhwc(0);
  ASSIGN_OR_RETURN(const Value size, ResizedSize(in, images));
  const char* op = mode == "linear" ? "ResizeBilinear" : mode == "cubic" ? "ResizeBicubic" : "ResizeNearestNeighbor";
  return in.Yield(in.Apply(op, {images, size}, {{"align_corners", aligns}, {"half_pixel_centers", is_centered}}), true);
}

}  // namespace

std::vector<OpReading> LayerReadings() {
  return {
      {"QuantizeLinear", 2, ReadQuantize},
      {"DequantizeLinear", 2, ReadDequantize},
      {"Conv", 2, ReadConv},
      {"Gemm", 2, ReadGemm},
      {"MatMul", 2, ReadMatMul},
      {"MaxPool AveragePool", 1, ReadPool},
      {"GlobalAveragePool", 1, ReadGlobalAveragePool},
      {"LRN", 1, ReadLrn},
      {"DepthToSpace SpaceToDepth", 1, ReadDepthMove},
      {"Resize", 1, ReadResize},
  };
}

}  // namespace quantize::onnx
