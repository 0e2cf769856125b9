#pragma once

// Float microkernels for what lies between layers. Each gives the bits of the plain scalar expression.

#include "quant_kernels/micro/elementwise.h"

namespace quantize::kernels {

template <class Isa, FloatOp kOp, class Floats>
QUANTIZE_INLINE Floats Apply(Floats a, Floats b) {
  if (kOp == FloatOp::kReplace) return b;
  if (kOp == FloatOp::kAdd) return a + b;
  if (kOp == FloatOp::kSubtract) return a - b;
  if (kOp == FloatOp::kMultiply) return a * b;
  if (kOp == FloatOp::kDivide) return a / b;
  if (kOp == FloatOp::kSquaredDifference) return (a - b) * (a - b);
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

// The bits of expf(x) for x <= 0, on as many floats as a vector holds doubles. The power is computed far closer than a
// float can tell. Where it is NaN, or so near a tie that the C library's own small error could decide, this gives -1.
template <class Isa, int kCount, class Floats>
QUANTIZE_INLINE Floats Exponential(Floats x) {
  using Doubles = typename VectorOf<double, kCount * sizeof(double)>::Type;
  using Longs = typename VectorOf<uint64_t, kCount * sizeof(double)>::Type;
  constexpr double kLn2 = 0.6931471805599453, kDoubt = 0x1p-32;
  // Adding this leaves a whole number, biased as an exponent is, in the lowest bits.
  constexpr double kRounder = 0x1.8p52 + 1023;
  const Doubles wide = __builtin_convertvector(Isa::Max(Floats{} - 128, x), Doubles);
  const Doubles twos = wide * (1 / kLn2) + kRounder;
  const Doubles r = wide - (twos - kRounder) * kLn2, r2 = r * r, r4 = r2 * r2;
  const Doubles tail =
      (1.0 / 24 + r * (1.0 / 120)) + r2 * (1.0 / 720 + r * (1.0 / 5040)) + r4 * (1.0 / 40320 + r * (1.0 / 362880));
  const Doubles power = ((1 + r) + r2 * (0.5 + r * (1.0 / 6)) + r4 * tail) * Doubles(Longs(twos) << 52);
  const Floats low = __builtin_convertvector(power * (1 - kDoubt), Floats);
  return low == __builtin_convertvector(power * (1 + kDoubt), Floats) ? low : Floats{} - 1;
}

template <class Isa>
[[gnu::flatten]] void ShiftedExponentials(const float* input, int64_t total, float* output) {
  auto peaks = Isa::Splat(*input);
  int64_t i = 0;
  for (; i + Isa::kLanes <= total; i += Isa::kLanes)
    peaks = Isa::Max(LoadFirstFloats<Isa>(input + i, Isa::kLanes), peaks);
  float peak = *input;
  for (; i < total; ++i) peak = Isa::Max(input[i], peak);
  for (int lane = 0; lane < Isa::kLanes; ++lane) peak = Isa::Max(peaks[lane], peak);

  constexpr int kCount = (Isa::kLanes + 1) / 2;
  using Floats = typename VectorOf<float, kCount * sizeof(float)>::Type;
  Floats lowest = {};
  for (i = 0; i + kCount <= total; i += kCount) {
    const Floats powers = Exponential<Isa, kCount>(Isa::template Load<Floats>(input + i) - peak);
    lowest = Isa::Min(lowest, powers);
    Isa::Store(output + i, powers);
  }
  for (int lane = 0; lane < kCount; ++lane) {
    for (int64_t at = lane; lowest[lane] < 0 && at < i; at += kCount) {
      if (output[at] < 0) output[at] = __builtin_expf(input[at] - peak);
    }
  }
  for (; i < total; ++i) output[i] = __builtin_expf(input[i] - peak);
}

template <class Isa>
[[gnu::flatten]] bool BoundColumns(const float* input, int64_t rows, int64_t columns, float* lows, float* highs) {
  using Floats = typename Isa::Floats;
  // Few enough that the walk down each strip of columns stays close to the order of memory.
  constexpr int64_t kRowsTogether = 4;
  // Zero times anything finite is zero.
  Floats poison = {};
  for (int64_t top = 0; top < rows; top += kRowsTogether) {
    ForEachRun<Isa::kLanes>(columns, [&](int64_t at, int count) {
      Floats low = LoadFirstFloats<Isa>(lows + at, count), high = LoadFirstFloats<Isa>(highs + at, count), zeros = {};
      QUANTIZE_UNROLL
      for (int64_t r = 0; r < kRowsTogether; ++r) {
        const Floats x = LoadFirstFloats<Isa>(input + Isa::Min(top + r, rows - 1) * columns + at, count);
        low = Isa::Min(x, low);
        high = Isa::Max(x, high);
        zeros = Isa::Fma(x, Floats{}, zeros);
      }
      poison += zeros;
      StoreFirstFloats<Isa>(lows + at, low, count);
      StoreFirstFloats<Isa>(highs + at, high, count);
    });
  }
  float total = 0;
  for (int lane = 0; lane < Isa::kLanes; ++lane) total += poison[lane];
  return total == 0;
}

// In the same order on every instruction set: element i joins partial sum i % kPartials, and these fold in halves.
template <class Isa>
double SumFloats(const float* input, int64_t total) {
  constexpr int kPartials = 16;
  double sums[kPartials] = {};
  int64_t i = 0;
  for (; i + kPartials <= total; i += kPartials) {
    QUANTIZE_UNROLL
    for (int k = 0; k < kPartials; ++k) sums[k] += input[i + k];
  }
  double rest = 0;
  for (; i < total; ++i) rest += input[i];
  QUANTIZE_UNROLL
  for (int half = kPartials / 2; half > 0; half /= 2) {
    QUANTIZE_UNROLL
    for (int k = 0; k < half; ++k) sums[k] += sums[k + half];
  }
  return sums[0] + rest;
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
