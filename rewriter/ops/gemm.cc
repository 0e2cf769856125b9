#include "rewriter/ops/gemm.h"

#include <algorithm>
#include <cstring>

#include "rewriter/ops/arithmetic.h"

namespace quantize::ops {
namespace {

// 256 * 255 * 255 is below 2^24, so a float holds every partial sum exactly.
constexpr int64_t kExactDepth = 256;

// Every element is summed in order of depth, kExactDepth products at a time. Unlike Eigen's product, this gives the
// same bits at any vector width and cache size, so it can use the widest vectors and still fold constants alike
// everywhere.
template <int kLanes, class Sum>
[[gnu::always_inline]] inline void MultiplyAddByTiles(MatrixView<const float> a, MatrixView<const float> b,
                                                      MatrixView<Sum> out) {
  using Vector [[gnu::vector_size(kLanes * sizeof(float))]] = float;
  constexpr int kTileRows = 4, kTileColumns = 2 * kLanes;
  Vector panel[kExactDepth][2];
  for (int64_t first = 0; first < a.columns; first += kExactDepth) {
    const int64_t depth = std::min(kExactDepth, a.columns - first);
    for (int64_t left = 0; left < b.columns; left += kTileColumns) {
      const int64_t width = std::min<int64_t>(kTileColumns, b.columns - left);
      for (int64_t k = 0; k < depth; ++k) {
        panel[k][0] = panel[k][1] = Vector{};
        std::memcpy(panel[k], b.data + (first + k) * b.row_stride + left, width * sizeof(float));
      }
      for (int64_t top = 0; top < a.rows; top += kTileRows) {
        const float* rows[kTileRows];
        for (int r = 0; r < kTileRows; ++r) rows[r] = a.data + std::min(top + r, a.rows - 1) * a.row_stride + first;
        Vector sums[kTileRows][2] = {};
        for (int64_t k = 0; k < depth; ++k) {
#pragma GCC unroll 8
          for (int i = 0; i < 2 * kTileRows; ++i) sums[i / 2][i % 2] += rows[i / 2][k] * panel[k][i % 2];
        }
        float tile[kTileRows][kTileColumns];
        std::memcpy(tile, sums, sizeof(tile));
        for (int64_t r = 0; r < std::min<int64_t>(kTileRows, a.rows - top); ++r) {
          Sum* to = out.data + (top + r) * out.row_stride + left;
          for (int64_t c = 0; c < width; ++c) to[c] += static_cast<Sum>(tile[r][c]);
        }
      }
    }
  }
}

template <class Sum>
void MultiplyAddWidest(MatrixView<const float> a, MatrixView<const float> b, MatrixView<Sum> out) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f"))
    return [&]() __attribute__((target("avx512f"))) { MultiplyAddByTiles<16>(a, b, out); }();
  if (__builtin_cpu_supports("avx2"))
    return [&]() __attribute__((target("avx2"))) { MultiplyAddByTiles<8>(a, b, out); }();
#endif
  MultiplyAddByTiles<4>(a, b, out);
}

// For double and integers, which are too rare to be worth tiling.
template <class T>
void MultiplyAddPlainly(MatrixView<const T> a, MatrixView<const T> b, MatrixView<T> out) {
  for (int64_t row = 0; row < a.rows; ++row) {
    for (int64_t k = 0; k < a.columns; ++k) {
      for (int64_t column = 0; column < b.columns; ++column) {
        out.data[row * out.row_stride + column] += a.data[row * a.row_stride + k] * b.data[k * b.row_stride + column];
      }
    }
  }
}

template <class T>
Tensor MatrixProductOf(const Tensor& a, const Tensor& b) {
  const int64_t m = a.dim(-2), k = a.dim(-1), n = b.dim(-1);
  const Dims a_batch = AxesOf(a.dims(), 0, a.rank() - 2);
  const Dims b_batch = AxesOf(b.dims(), 0, b.rank() - 2);
  const Dims batch = Broadcast(a_batch, b_batch)->dims();
  Tensor out(DTypeOf<T>(), Concatenate(batch, {m, n}).dims());
  const auto multiply = [&](const Run& run) {
    // Consecutive matrices that meet the same right operand are one tall matrix.
    const int64_t stacked = run.step[2] == 0 ? run.length : 1;
    for (int64_t i = 0; i < run.length; i += stacked) {
      const MatrixView<const T> left{a.data<T>() + (run.offset[1] + i * run.step[1]) * m * k, stacked * m, k};
      const MatrixView<const T> right{b.data<T>() + (run.offset[2] + i * run.step[2]) * k * n, k, n};
      const MatrixView<T> product{out.mutable_data<T>() + (run.offset[0] + i) * m * n, stacked * m, n};
      if constexpr (std::is_same_v<T, float>) {
        MultiplyAdd(left, right, product);
      } else {
        MultiplyAddPlainly(left, right, product);
      }
    }
  };
  ForEachRun(batch, {View::Of(batch), View::Repeating(a_batch, batch.size()), View::Repeating(b_batch, batch.size())},
             multiply);
  return out;
}

}  // namespace

void MultiplyAdd(MatrixView<const float> a, MatrixView<const float> b, MatrixView<float> out) {
  MultiplyAddWidest(a, b, out);
}

void MultiplyAdd(MatrixView<const float> a, MatrixView<const float> b, MatrixView<int32_t> out) {
  MultiplyAddWidest(a, b, out);
}

Tensor MatrixProduct(const Tensor& a, const Tensor& b) {
  return InArithmeticType(a.dtype(), [&](auto zero) {
    using T = decltype(zero);
    return MatrixProductOf<T>(As<T>(a), As<T>(b));
  });
}

}  // namespace quantize::ops
