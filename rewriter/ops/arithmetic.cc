#include "rewriter/ops/arithmetic.h"

#include <functional>
#include <numeric>

namespace quantize::ops {
namespace {

template <class T, class Sum>
Tensor SumAs(const Tensor& x, const Dims& kept) {
  const Tensor in = As<T>(x);
  Tensor sums(DTypeOf<Sum>(), kept);
  ForEachRun(x.dims(), {View::Of(x.dims()), View::Repeating(kept, kept.size())}, [&](const Run& run) {
    const T* values = in.data<T>() + run.offset[0];
    Sum* sum = sums.mutable_data<Sum>() + run.offset[1];
    const int64_t length = run.length;
    if (run.step[1] == 0) {
      *sum = std::accumulate(values, values + length, *sum);
    } else {
      for (int64_t i = 0; i < length; ++i) sum[i] += values[i];
    }
  });
  return sums;
}

// Reals are summed as double, so that long sums lose nothing.
Tensor WideSum(const Tensor& x, const Dims& kept) {
  return InArithmeticType(x.dtype(), [&](auto zero) {
    using T = decltype(zero);
    return SumAs<T, std::conditional_t<std::is_integral_v<T>, int64_t, double>>(x, kept);
  });
}

}  // namespace

Tensor ForEachBroadcastRun(const Tensor& a, const Tensor& b, DType dtype,
                           absl::FunctionRef<void(Tensor& out, const Run&)> visit) {
  const Dims dims = Broadcast(a.dims(), b.dims())->dims();
  Tensor out = Tensor::Uninitialized(dtype, dims);
  ForEachRun(dims, {View::Of(dims), View::Repeating(a.dims(), dims.size()), View::Repeating(b.dims(), dims.size())},
             [&](const Run& run) { visit(out, run); });
  return out;
}

Tensor Add(const Tensor& a, const Tensor& b) { return CombineNumbers<std::plus<>>(a, b); }
Tensor Subtract(const Tensor& a, const Tensor& b) { return CombineNumbers<std::minus<>>(a, b); }
Tensor Multiply(const Tensor& a, const Tensor& b) { return CombineNumbers<std::multiplies<>>(a, b); }

Tensor SumTo(const Tensor& x, const Dims& kept) { return WideSum(x, kept).CastTo(x.dtype()); }

Tensor MeanTo(const Tensor& x, const Dims& kept) {
  const Tensor sums = WideSum(x, kept);
  const int64_t count = x.size() / std::max<int64_t>(sums.size(), 1);
  if (IsFloating(x.dtype())) return Map<double>(sums, [=](double sum) { return sum / count; }).CastTo(x.dtype());
  return Map<int64_t>(sums, [=](int64_t sum) { return sum / std::max<int64_t>(count, 1); }).CastTo(x.dtype());
}

}  // namespace quantize::ops
