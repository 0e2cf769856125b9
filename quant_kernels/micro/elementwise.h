#pragma once

// Microkernels without weights.

#include "quant_kernels/micro/vectors.h"

namespace quantize::kernels {

// Calls body(first, count) for runs of kStep elements and then for the rest, so that `count` is mostly a constant.
template <int kStep, class Body>
QUANTIZE_INLINE void ForEachRun(int64_t total, const Body& body) {
  int64_t first = 0;
  for (; first + kStep <= total; first += kStep) body(first, kStep);
  if (first < total) body(first, static_cast<int>(total - first));
}

// Calls body(v, first, count) for each of the up to four vectors in a run of `count` elements.
template <class Isa, class Body>
QUANTIZE_INLINE void ForEachVector(int64_t first, int count, const Body& body) {
  QUANTIZE_UNROLL
  for (int v = 0; v < 4; ++v) {
    const int left = count - v * Isa::kLanes;
    if (left > 0) body(v, first + v * Isa::kLanes, left < Isa::kLanes ? left : Isa::kLanes);
  }
}

// Writes the codes of value(first, count), which gives one vector of floats.
template <class Isa, class Value>
QUANTIZE_INLINE void WriteCodes(int64_t total, const CodeRounder<Isa>& round, uint8_t* output, const Value& value) {
  ForEachRun<Isa::kBytes>(total, [&](int64_t first, int count) {
    typename Isa::Floats values[4] = {};
    ForEachVector<Isa>(first, count, [&](int v, int64_t at, int lanes) { values[v] = value(at, lanes); });
    Isa::StoreFirst(output + first, round.Round(values), count);
  });
}

template <class Isa>
QUANTIZE_INLINE typename Isa::Floats Centered(const uint8_t* codes, int count, int zero_point) {
  return Isa::ToFloats(Isa::Widen(codes, count) - zero_point);
}

template <class Isa>
QUANTIZE_INLINE typename Isa::Floats LoadFirstFloats(const float* from, int count) {
  return typename Isa::Floats(Isa::LoadFirst(from, count * kWordBytes));
}

template <class Isa>
QUANTIZE_INLINE void StoreFirstFloats(float* to, typename Isa::Floats value, int count) {
  Isa::StoreFirst(to, typename Isa::Bytes(value), count * kWordBytes);
}

// Every row of `a` times the one row of `b`, as in squeeze-excite. (a - zero_point) * b is exact in either form.
template <class Isa>
QUANTIZE_INLINE void MultiplyByRow(const BinaryArgs& args) {
  using Floats = typename Isa::Floats;
  const CodeRounder<Isa> round(args.range);
  ForEachRun<Isa::kBytes>(args.columns, [&](int64_t first, int count) {
    Floats factors[4] = {}, offsets[4] = {};
    ForEachVector<Isa>(first, count, [&](int v, int64_t at, int lanes) {
      factors[v] = Centered<Isa>(args.b.data + at, lanes, args.b.scale.zero_point);
      offsets[v] = factors[v] * static_cast<float>(-args.a.scale.zero_point);
    });
    for (int64_t row = 0; row < args.rows; ++row) {
      Floats values[4] = {};
      ForEachVector<Isa>(first, count, [&](int v, int64_t at, int lanes) {
        const Floats codes = Centered<Isa>(args.a.data + row * args.a.stride + at, lanes, 0);
        values[v] = Isa::Fma(codes, factors[v], offsets[v]) * args.product_scale;
      });
      Isa::StoreFirst(args.output + row * args.columns + first, round.Round(values), count);
    }
  });
}

template <class Isa, bool kMultiply>
[[gnu::flatten]] void Binary(const BinaryArgs& arguments) {
  BinaryArgs args = arguments;
  if (args.a.stride == 0) {
    args.a = arguments.b;
    args.b = arguments.a;
  }
  if (kMultiply && args.b.stride == 0) return MultiplyByRow<Isa>(args);
  const CodeRounder<Isa> round(args.range);
  for (int64_t row = 0; row < args.rows; ++row) {
    const uint8_t* a = args.a.data + row * args.a.stride;
    const uint8_t* b = args.b.data + row * args.b.stride;
    WriteCodes(args.columns, round, args.output + row * args.columns, [&](int64_t at, int count) {
      const auto x = Centered<Isa>(a + at, count, args.a.scale.zero_point);
      const auto y = Centered<Isa>(b + at, count, args.b.scale.zero_point);
      return kMultiply ? x * y * args.product_scale : x * args.a.scale.scale + y * args.b.scale.scale;
    });
  }
}

template <class Isa>
[[gnu::flatten]] void Quantize(const float* input, int64_t total, const float* scale, bool scale_each, CodeRange range,
                               uint8_t* output) {
  const auto shared_scale = Isa::Splat(*scale);
  WriteCodes(total, CodeRounder<Isa>(range), output, [&](int64_t at, int count) {
    return LoadFirstFloats<Isa>(input + at, count) *
           (scale_each ? LoadFirstFloats<Isa>(scale + at, count) : shared_scale);
  });
}

template <class Isa>
[[gnu::flatten]] void Dequantize(const uint8_t* input, int64_t total, CodeScale scale, float* output) {
  ForEachRun<Isa::kLanes>(total, [&](int64_t at, int count) {
    StoreFirstFloats<Isa>(output + at, Centered<Isa>(input + at, count, scale.zero_point) * scale.scale, count);
  });
}

template <class Isa>
[[gnu::flatten]] void MaxWindow(const WindowArgs<uint8_t>& arguments) {
  const WindowArgs<uint8_t> args = arguments;
  ForEachRun<Isa::kBytes>(args.channels, [&](int64_t at, int count) {
    auto largest = typename Isa::Bytes{} + args.floor;
    for (int64_t row = 0; row < args.rows; ++row) {
      const uint8_t* x = args.input + row * args.row_stride + at;
      for (int64_t column = 0; column < args.columns; ++column) {
        largest = Isa::Max(largest, Isa::LoadFirst(x + column * args.channels, count));
      }
    }
    Isa::StoreFirst(args.output + at, largest, count);
  });
}

template <class Isa>
[[gnu::flatten]] void SumColumns(const CodeRows& input, int64_t rows, int64_t columns, float* sums) {
  using Ints = typename Isa::Ints;
  const auto zero_points = static_cast<int32_t>(rows * input.scale.zero_point);
  ForEachRun<Isa::kBytes>(columns, [&](int64_t first, int count) {
    Ints totals[4] = {};
    for (int64_t row = 0; row < rows; ++row) {
      const uint8_t* x = input.data + row * input.stride;
      ForEachVector<Isa>(first, count, [&](int v, int64_t at, int lanes) { totals[v] += Isa::Widen(x + at, lanes); });
    }
    ForEachVector<Isa>(first, count, [&](int v, int64_t at, int lanes) {
      StoreFirstFloats<Isa>(sums + at, Isa::ToFloats(totals[v] - zero_points), lanes);
    });
  });
}

// Raises `peaks` to each column's largest value or magnitude.
template <class Isa>
[[gnu::flatten]] void PeakColumns(const float* input, int64_t rows, int64_t columns, bool magnitude, float* peaks) {
  using Floats = typename Isa::Floats;
  using Words = typename Isa::Words;
  const uint32_t kept_bits = magnitude ? 0x7fffffff : 0xffffffff;
  ForEachRun<Isa::kBytes>(columns, [&](int64_t first, int count) {
    Floats largest[4] = {};
    ForEachVector<Isa>(first, count,
                       [&](int v, int64_t at, int n) { largest[v] = LoadFirstFloats<Isa>(peaks + at, n); });
    for (int64_t row = 0; row < rows; ++row) {
      ForEachVector<Isa>(first, count, [&](int v, int64_t at, int n) {
        const auto bits = Words(LoadFirstFloats<Isa>(input + row * columns + at, n));
        largest[v] = Isa::Max(Floats(bits & kept_bits), largest[v]);
      });
    }
    ForEachVector<Isa>(first, count,
                       [&](int v, int64_t at, int n) { StoreFirstFloats<Isa>(peaks + at, largest[v], n); });
  });
}

}  // namespace quantize::kernels
