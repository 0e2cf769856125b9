#include "rewriter/ops/codes.h"
#include "rewriter/ops/gemm.h"
#include "rewriter/ops/registry.h"
#include "rewriter/ops/shapes.h"
#include "rewriter/ops/strided.h"
#include "rewriter/ops/sweep.h"

namespace quantize::ops {
namespace {

// A filter with fewer input channels than the data splits them into groups.
absl::Status CheckGroups(int64_t channels, const Shape& filter) {
  const int64_t inputs = filter.dim(-2), outputs = filter.dim(-1);
  if (channels == kUnknownDim || inputs == kUnknownDim) return absl::OkStatus();
  REQUIRE(inputs > 0 && channels > 0 && channels % inputs == 0 &&
              (outputs == kUnknownDim || outputs % (channels / inputs) == 0),
          "its filter %s does not fit %d input channels", ToString(filter), channels);
  return absl::OkStatus();
}

absl::Status Conv(Call& call) {
  ASSIGN_OR_RETURN(const Sweep sweep, Sweep::Of(call.node(), call.shape(0), call.shape(1)));
  RETURN_IF_ERROR(CheckGroups(sweep.channels, call.shape(1)));
  return call.Yield(call.dtype(0), sweep.OutputShape(call.dim(1, -1)), [&] {
    return sweep.FromChannelsLast(Convolve<float>(sweep, sweep.ToChannelsLast(call.floats(0)), call.floats(1)));
  });
}

absl::Status QuantizedConv2D(Call& call) {
  ASSIGN_OR_RETURN(Sweep sweep, Sweep::Of(call.node(), call.shape(0), call.shape(1)));
  REQUIRE(sweep.axes[1].stride == sweep.axes[2].stride && sweep.axes[1].dilation == 1 && sweep.axes[2].dilation == 1 &&
              sweep.padding != Padding::kExplicit && sweep.layout == Layout::kNhwc,
          "TensorFlow runs it only in NHWC, with equal strides, no dilation and SAME or VALID padding");
  RETURN_IF_ERROR(SameSize(sweep.channels, call.dim(1, 2)).status());
  RETURN_IF_ERROR(call.Yield(DType::kQint32, sweep.OutputShape(call.dim(1, 3)), [&]() -> Result {
    // Unlike Conv2D, TensorFlow's kernel lets this go negative, which shifts the windows into the unused pixels.
    for (Sweep::Axis& axis : sweep.axes) {
      const int64_t excess = (axis.output - 1) * axis.stride + axis.size - axis.input;
      axis.pad_before = (excess + (sweep.padding == Padding::kValid ? 1 : 0)) / 2;
    }
    ASSIGN_OR_RETURN(const Tensor x, Centered(call.input(0), Range::OfInputs(call, 2)));
    ASSIGN_OR_RETURN(const Tensor filter, Centered(call.input(1), Range::OfInputs(call, 4)));
    return Convolve<int32_t>(sweep, x, filter);
  }));
  return YieldProductRange(call);
}

void AddProducts(const float* a, const float* b, float* __restrict sums, int64_t count) {
  for (int64_t i = 0; i < count; ++i) sums[i] += a[i] * b[i];
}

absl::Status DepthwiseConv(Call& call) {
  ASSIGN_OR_RETURN(const Sweep sweep, Sweep::Of(call.node(), call.shape(0), call.shape(1)));
  ASSIGN_OR_RETURN(const int64_t channels, SameSize(sweep.channels, call.dim(1, 2)));
  const int64_t multiplier = call.dim(1, 3), outputs = Times(channels, multiplier);
  return call.Yield(call.dtype(0), sweep.OutputShape(outputs), [&] {
    Tensor x = sweep.ToChannelsLast(call.floats(0));
    x = BroadcastTo(x.Reshaped({x.size(), 1}), {x.size(), multiplier});
    const Tensor filter = call.floats(1);
    Tensor out(DType::kFloat, sweep.OutputDims(outputs));
    for (int64_t pixel = 0; pixel < sweep.output_pixels(); ++pixel) {
      sweep.ForEachTap(pixel, [&](int64_t tap, int64_t source) {
        AddProducts(x.data<float>() + source * outputs, filter.data<float>() + tap * outputs,
                    out.mutable_data<float>() + pixel * outputs, outputs);
      });
    }
    return sweep.FromChannelsLast(out);
  });
}

// Spreads each pixel of `y` over its window in a tensor of the sweep's input size, all channels last.
Tensor SpreadOverWindows(const Sweep& sweep, const Tensor& y, const Tensor& filter, const Dims& dims) {
  constexpr int64_t kBlock = 256;
  const int64_t group_inputs = filter.dim(-2), outputs = filter.dim(-1), depth = sweep.taps() * group_inputs;
  const int64_t groups = sweep.channels / group_inputs, group_outputs = outputs / groups;
  const Tensor transposed = Transpose(filter.Reshaped({depth, outputs}), {1, 0});
  Tensor out(DType::kFloat, dims);
  std::vector<float> patches;
  for (int64_t first = 0; first < sweep.output_pixels(); first += kBlock) {
    const int64_t rows = std::min(kBlock, sweep.output_pixels() - first);
    for (int64_t group = 0; group < groups; ++group) {
      patches.assign(rows * depth, 0);
      MultiplyAdd({y.data<float>() + first * outputs + group * group_outputs, rows, group_outputs, outputs},
                  {transposed.data<float>() + group * group_outputs * depth, group_outputs, depth},
                  MatrixView<float>{patches.data(), rows, depth});
      for (int64_t row = 0; row < rows; ++row) {
        sweep.ForEachTap(first + row, [&](int64_t tap, int64_t pixel) {
          const float* patch = &patches[row * depth + tap * group_inputs];
          float* sums = out.mutable_data<float>() + pixel * sweep.channels + group * group_inputs;
          for (int64_t c = 0; c < group_inputs; ++c) sums[c] += patch[c];
        });
      }
    }
  }
  return out;
}

// The shape that a transposed convolution is asked for, completed from its data.
absl::StatusOr<Shape> TransposedShape(const Call& call, Layout layout) {
  const int rank = call.shape(2).rank();
  ASSIGN_OR_RETURN(Shape shape, call.AsShape(0));
  if (shape.rank() == 2) {
    const int64_t channels = call.dim(1, -2);
    shape = layout == Layout::kNchw ? Shape{kUnknownDim, channels, shape.dim(0), shape.dim(1)}
                                    : Shape{kUnknownDim, shape.dim(0), shape.dim(1), channels};
  }
  return SameShape(shape, WithDim(Shape::OfRank(rank), 0, call.dim(2, 0)));
}

// The inputs are the shape of the result, the filter and the data.
template <bool kDepthwise>
absl::Status TransposedConv(Call& call) {
  ASSIGN_OR_RETURN(const Layout layout, ParseLayout(call.node()));
  ASSIGN_OR_RETURN(const Shape shape, TransposedShape(call, layout));
  Shape filter = call.shape(1);
  ASSIGN_OR_RETURN(const Sweep sweep, Sweep::Of(call.node(), shape, filter));
  if (kDepthwise) {
    RETURN_IF_ERROR(SameSize(sweep.channels, filter.dim(2)).status());
    filter = {filter.dim(0), filter.dim(1), 1, Times(filter.dim(2), filter.dim(3))};
  }
  RETURN_IF_ERROR(CheckGroups(sweep.channels, filter));
  RETURN_IF_ERROR(SameShape(sweep.OutputShape(filter.dim(-1)), call.shape(2)).status());
  return call.Yield(call.dtype(2), shape, [&] {
    Dims dims = shape.dims();
    if (layout == Layout::kNchw) std::rotate(dims.begin() + 1, dims.begin() + 2, dims.end());
    const Tensor y = sweep.ToChannelsLast(call.floats(2));
    return sweep.FromChannelsLast(SpreadOverWindows(sweep, y, call.floats(1).Reshaped(filter.dims()), dims));
  });
}

}  // namespace

OpTable ConvolutionOps() {
  using enum QuantRole;
  return {
      {"Conv2D", "real:4 real:4", Conv, kLayer},
      {"Conv3D", "real:5 real:5", Conv},
      {"DepthwiseConv2dNative", "real:4 real:4", DepthwiseConv, kLayer},
      {"Conv2DBackpropInput", "index:1 real:4 real:4", TransposedConv<false>},
      {"Conv3DBackpropInputV2", "index:1 real:5 real:5", TransposedConv<false>},
      {"DepthwiseConv2dNativeBackpropInput", "index:1 real:4 real:4", TransposedConv<true>},
      {"QuantizedConv2D", "code:4 code:4 float:0 float:0 float:0 float:0", QuantizedConv2D},
  };
}

}  // namespace quantize::ops
