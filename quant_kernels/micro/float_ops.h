#pragma once

// Float microkernels for what lies between layers. Each gives the bits of the plain scalar expression.

#include "quant_kernels/micro/elementwise.h"

namespace quantize::kernels {

template <class Isa, FloatOp kOp, class Floats>
QUANTIZE_INLINE Floats Apply(Floats a, Floats b) {
  if (kOp == FloatOp::kAdd) return a + b;
  if (kOp == FloatOp::kSubtract) return a - b;
  if (kOp == FloatOp::kMultiply) return a * b;
  if (kOp == FloatOp::kDivide) return a / b;
  return kOp == FloatOp::kAtLeast ? Isa::Max(b, a) : Isa::Min(b, a);
}

template <class Isa, FloatOp kOp = FloatOp::kAdd>
[[gnu::flatten]] void Combine(FloatOp op, const float* a, const float* b, bool b_each, int64_t total, float* output) {
  if constexpr (kOp != FloatOp::kAtMost) {
    if (op != kOp)
      return Combine<Isa, static_cast<FloatOp>(static_cast<int>(kOp) + 1)>(op, a, b, b_each, total, output);
  }
  const auto shared = Isa::Splat(*b);
  ForEachRun<Isa::kLanes>(total, [&](int64_t at, int count) {
    const auto other = b_each ? LoadFirstFloats<Isa>(b + at, count) : shared;
    StoreFirstFloats<Isa>(output + at, Apply<Isa, kOp>(LoadFirstFloats<Isa>(a + at, count), other), count);
  });
}

// For each channel, result(the fold of `first` and the window's values).
template <class Isa, class State, class Fold, class Result>
QUANTIZE_INLINE void FoldWindow(const WindowArgs<float>& args, const State& first, const Fold& fold,
                                const Result& result) {
  ForEachRun<Isa::kBytes>(args.channels, [&](int64_t channel, int count) {
    State states[4] = {first, first, first, first};
    for (int64_t row = 0; row < args.rows; ++row) {
      for (int64_t column = 0; column < args.columns; ++column) {
        const float* x = args.input + row * args.row_stride + column * args.channels;
        ForEachVector<Isa>(channel, count,
                           [&](int v, int64_t at, int n) { fold(states[v], LoadFirstFloats<Isa>(x + at, n)); });
      }
    }
    ForEachVector<Isa>(channel, count, [&](int v, int64_t at, int n) {
      StoreFirstFloats<Isa>(args.output + at, result(states[v]), n);
    });
  });
}

template <class Isa>
[[gnu::flatten]] void MaxFloatWindow(const WindowArgs<float>& args) {
  using Floats = typename Isa::Floats;
  // Only NaN fails the comparison, and once taken it stays.
  const Floats lowest = Isa::Splat(-__builtin_inff());
  const auto fold = [&](Floats& largest, Floats x) { largest = x >= lowest ? Isa::Max(x, largest) : x; };
  FoldWindow<Isa>(args, Isa::Splat(args.floor), fold, [](Floats largest) { return largest; });
}

template <class Isa, class Sum>
[[gnu::flatten]] void MeanFloatWindow(const WindowArgs<float>& args) {
  using Floats = typename Isa::Floats;
  using Sums = typename VectorOf<Sum, Isa::kLanes * sizeof(Sum)>::Type;
  const auto count = static_cast<Sum>(args.rows * args.columns);
  FoldWindow<Isa>(
      args, Sums{}, [](Sums& sum, Floats x) { sum += __builtin_convertvector(x, Sums); },
      [&](const Sums& sum) { return __builtin_convertvector(sum / count, Floats); });
}

}  // namespace quantize::kernels
