#include <limits>

#include "rewriter/ops/arithmetic.h"
#include "rewriter/ops/codes.h"
#include "rewriter/ops/registry.h"
#include "rewriter/ops/sweep.h"

namespace quantize::ops {
namespace {

// Folds each window with `combine`, and calls finish(value, count of taps inside the input) on the result.
template <class T, class Combiner, class Finisher>
Tensor Pool(const Sweep& sweep, const Tensor& input, T start, Combiner combine, Finisher finish) {
  const Tensor x = sweep.ToChannelsLast(As<T>(input));
  const int64_t channels = sweep.channels;
  Tensor out = Tensor::Uninitialized(DTypeOf<T>(), sweep.OutputDims(channels));
  for (int64_t pixel = 0; pixel < sweep.output_pixels(); ++pixel) {
    T* result = out.mutable_data<T>() + pixel * channels;
    std::fill_n(result, channels, start);
    int64_t count = 0;
    sweep.ForEachTap(pixel, [&](int64_t, int64_t source) {
      std::transform(result, result + channels, x.data<T>() + source * channels, result, combine);
      ++count;
    });
    for (int64_t c = 0; c < channels; ++c) result[c] = finish(result[c], std::max<int64_t>(count, 1));
  }
  return sweep.FromChannelsLast(out);
}

// Codes of up to 16 bits are exact as floats, which vectorize better than int64.
DType PoolingType(DType dtype) { return SizeOf(dtype) <= 2 ? DType::kFloat : dtype; }

Tensor MaxOfWindows(const Sweep& sweep, const Tensor& x) {
  return InArithmeticType(PoolingType(x.dtype()), [&]<class T>(T) {
    return Pool(
        sweep, x, std::numeric_limits<T>::lowest(), [](T a, T b) { return Larger(a, b); },
        [](T largest, int64_t) { return largest; });
  });
}

// The mean of codes is rounded towards zero, as in TensorFlow without oneDNN.
Tensor MeanOfWindows(const Sweep& sweep, const Tensor& x) {
  return InArithmeticType(x.dtype(), [&]<class T>(T) {
    return Pool(
        sweep, x, T{0}, [](T a, T b) { return a + b; },
        [](T sum, int64_t count) { return sum / static_cast<T>(count); });
  });
}

using PoolFunction = Tensor (*)(const Sweep&, const Tensor&);

absl::Status YieldPooled(Call& call, const Node& attributes, PoolFunction pool) {
  const absl::StatusOr<Sweep> sweep = Sweep::Of(attributes, call.shape(0));
  // Pooling across channels is valid, but has no evaluation here.
  if (absl::IsUnimplemented(sweep.status()) && !call.evaluating()) {
    return call.Declare({call.dtype(0), RankOnly(call.shape(0))});
  }
  RETURN_IF_ERROR(sweep.status());
  return call.Yield(call.dtype(0), sweep->OutputShape(sweep->channels), [&] { return pool(*sweep, call.input(0)); });
}

template <PoolFunction kPool>
absl::Status PoolOp(Call& call) {
  return YieldPooled(call, call.node(), kPool);
}

template <PoolFunction kPool>
absl::Status QuantizedPool(Call& call) {
  RETURN_IF_ERROR(PoolOp<kPool>(call));
  return ForwardRange(call, 1);
}

// The window and the strides are inputs.
absl::Status MaxPoolV2(Call& call) {
  const std::optional<Ints> size = call.ints(1), strides = call.ints(2);
  if (!size || !strides) return call.Declare({call.dtype(0), RankOnly(call.shape(0))});
  NodeInfo info = call.node().info();
  info.attrs["ksize"] = *size;
  info.attrs["strides"] = *strides;
  return YieldPooled(call, Node(std::move(info), {}), MaxOfWindows);
}

// Also gives the position of each maximum in its image, or in the whole batch.
absl::Status MaxPoolWithArgmax(Call& call) {
  ASSIGN_OR_RETURN(const Sweep sweep, Sweep::Of(call.node(), call.shape(0)));
  REQUIRE(sweep.layout == Layout::kNhwc, "it takes NHWC only");
  const Shape shape = sweep.OutputShape(sweep.channels);
  RETURN_IF_ERROR(call.Yield(call.dtype(0), shape, [&] { return MaxOfWindows(sweep, call.input(0)); }));
  return call.Yield(call.type_attr("Targmax", DType::kInt64), shape, [&] {
    const Tensor x = As<double>(call.input(0));
    const int64_t period = call.attr<bool>("include_batch_in_index") ? x.size() : x.size() / sweep.batch;
    Ints positions;
    for (int64_t i = 0; i < shape.num_elements(); ++i) {
      int64_t best = -1;
      sweep.ForEachTap(i / sweep.channels, [&](int64_t, int64_t pixel) {
        const int64_t position = pixel * sweep.channels + i % sweep.channels;
        if (best < 0 || x.data<double>()[position] > x.data<double>()[best]) best = position;
      });
      positions.push_back(best < 0 ? best : best % period);
    }
    return Tensor::Vector(positions);
  });
}

}  // namespace

OpTable PoolingOps() {
  using enum QuantRole;
  return {
      {"MaxPool", "number:4", PoolOp<MaxOfWindows>, kMaxPool},
      {"MaxPoolV2", "number:4 index:1 index:1", MaxPoolV2},
      {"MaxPoolWithArgmax", "number:4", MaxPoolWithArgmax},
      {"MaxPool3D", "real:5", PoolOp<MaxOfWindows>},
      {"AvgPool", "real:4", PoolOp<MeanOfWindows>, kAveragePool},
      {"AvgPool3D", "real:5", PoolOp<MeanOfWindows>},
      {"QuantizedMaxPool", "number:4 float:0 float:0", QuantizedPool<MaxOfWindows>},
      {"QuantizedAvgPool", "number:4 float:0 float:0", QuantizedPool<MeanOfWindows>},
  };
}

}  // namespace quantize::ops
