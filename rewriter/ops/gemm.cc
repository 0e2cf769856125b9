#include "rewriter/ops/gemm.h"

#include <Eigen/Core>

#include "rewriter/ops/arithmetic.h"

namespace quantize::ops {
namespace {

// 256 * 255 * 255 is below 2^24, so a float holds every partial sum exactly.
constexpr int64_t kExactDepth = 256;

template <class T>
auto AsEigen(MatrixView<T> view) {
  using Matrix = Eigen::Matrix<std::remove_const_t<T>, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  return Eigen::Map<std::conditional_t<std::is_const_v<T>, const Matrix, Matrix>, Eigen::Unaligned,
                    Eigen::OuterStride<>>(view.data, view.rows, view.columns, Eigen::OuterStride<>(view.row_stride));
}

// For double and integers, which are too rare to be worth Eigen's build time.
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
  AsEigen(out).noalias() += AsEigen(a) * AsEigen(b);
}

void MultiplyAdd(MatrixView<const float> a, MatrixView<const float> b, MatrixView<int32_t> out) {
  std::vector<float> partial;
  for (int64_t first = 0; first < a.columns; first += kExactDepth) {
    const int64_t depth = std::min(kExactDepth, a.columns - first);
    partial.assign(out.rows * out.columns, 0);
    const MatrixView<float> sums{partial.data(), out.rows, out.columns};
    MultiplyAdd({a.data + first, a.rows, depth, a.row_stride},
                {b.data + first * b.row_stride, depth, b.columns, b.row_stride}, sums);
    AsEigen(out) += AsEigen(sums).cast<int32_t>();
  }
}

Tensor MatrixProduct(const Tensor& a, const Tensor& b) {
  return InArithmeticType(a.dtype(), [&](auto zero) {
    using T = decltype(zero);
    return MatrixProductOf<T>(As<T>(a), As<T>(b));
  });
}

}  // namespace quantize::ops
