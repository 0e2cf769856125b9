#pragma once

#include <cmath>
#include <type_traits>

#include "rewriter/ops/shapes.h"
#include "rewriter/ops/strided.h"

// Arithmetic is compiled for three types. Narrower reals compute as float, and all integers and bools as int64; the
// cast back to the node's type then wraps as the narrow arithmetic would have.
namespace quantize::ops {

// Calls visit(T{}) with the type in which `dtype` computes.
template <class Visitor>
Tensor InArithmeticType(DType dtype, Visitor visit) {
  if (dtype == DType::kDouble) return visit(double{});
  return IsFloating(dtype) ? visit(float{}) : visit(int64_t{});
}

template <class T>
Tensor As(const Tensor& x) {
  return x.CastTo(DTypeOf<T>());
}

// f of each element of x, taken as a T.
template <class T, class F>
Tensor Map(const Tensor& x, F f) {
  using Out = decltype(f(T{}));
  const Tensor in = As<T>(x);
  Tensor out = Tensor::Uninitialized(DTypeOf<Out>(), x.dims());
  std::transform(in.data<T>(), in.data<T>() + in.size(), out.mutable_data<Out>(), f);
  return out;
}

template <class T, class Out, class F>
void CombineRun(const T* a, const T* b, Out* __restrict out, const Run& run, F f) {
  const int64_t length = run.length;
  if constexpr (std::is_same_v<T, float>) {
    if (run.step[1] == 1 && run.step[2] == 1) {
      for (int64_t i = 0; i < length; ++i) out[i] = f(a[i], b[i]);
      return;
    }
    if (run.step[1] == 1) {
      for (int64_t i = 0; i < length; ++i) out[i] = f(a[i], b[0]);
      return;
    }
  }
  for (int64_t i = 0; i < length; ++i) out[i] = f(a[i * run.step[1]], b[i * run.step[2]]);
}

// Allocates the broadcast of two tensors, and visits it in views of the result, a and b.
Tensor ForEachBroadcastRun(const Tensor& a, const Tensor& b, DType dtype,
                           absl::FunctionRef<void(Tensor& out, const Run&)> visit);

// f of each pair of elements, taken as T, of two tensors that broadcast.
template <class T, class F>
Tensor Combine(const Tensor& a, const Tensor& b, F f) {
  using Out = decltype(f(T{}, T{}));
  const Tensor x = As<T>(a);
  const Tensor y = As<T>(b);
  return ForEachBroadcastRun(x, y, DTypeOf<Out>(), [&](Tensor& out, const Run& run) {
    CombineRun(x.data<T>() + run.offset[1], y.data<T>() + run.offset[2], out.mutable_data<Out>() + run.offset[0], run,
               f);
  });
}

// The same in the arithmetic type of `a`.
template <class F>
Tensor CombineNumbers(const Tensor& a, const Tensor& b) {
  return InArithmeticType(a.dtype(), [&](auto zero) { return Combine<decltype(zero)>(a, b, F()); });
}

// These broadcast, and give the arithmetic type of `a`.
Tensor Add(const Tensor& a, const Tensor& b);
Tensor Subtract(const Tensor& a, const Tensor& b);
Tensor Multiply(const Tensor& a, const Tensor& b);

// Sums and means down to `kept`, which is the shape of x with 1 for each reduced axis.
Tensor SumTo(const Tensor& x, const Dims& kept);
Tensor MeanTo(const Tensor& x, const Dims& kept);

// Rounds towards zero. Unlike a cast, it is defined for NaN and far out of range.
inline int64_t SaturateToInteger(double value) {
  return static_cast<int64_t>(std::fmin(std::fmax(value, -0x1p62), 0x1p62));
}

// These two pass a NaN on.
template <class T>
T Larger(T a, T b) {
  return a > b || std::isnan(a) ? a : b;
}
template <class T>
T Smaller(T a, T b) {
  return a < b || std::isnan(a) ? a : b;
}

template <class T>
T Sigmoid(T x) {
  return 1 / (1 + std::exp(-x));
}

}  // namespace quantize::ops
