#pragma once

#include <array>

#include "absl/functional/function_ref.h"
#include "rewriter/graph/attr.h"
#include "rewriter/graph/tensor.h"

// Walks over tensors and moves their elements, whatever their type. Callers have checked the shapes.
namespace quantize::ops {

// Where the elements of a block lie in a tensor.
struct View {
  // All of a dense tensor.
  static View Of(const Dims& dims);
  // A dense tensor repeated to `rank` axes, as broadcasting does.
  static View Repeating(const Dims& dims, size_t rank);
  // The block of a dense tensor that begins at `corner`.
  static View From(const Dims& dims, const Ints& corner);

  int64_t offset = 0;
  Ints strides;
};

// A stretch of a block along which each view moves by a fixed step.
struct Run {
  int64_t length = 1;
  std::array<int64_t, 3> offset = {};
  std::array<int64_t, 3> step = {};
};

// Covers a block in row-major order, in up to three views at once, with runs as long as the views allow.
void ForEachRun(const Dims& block, std::initializer_list<View> views, absl::FunctionRef<void(const Run&)> visit);

void CopyElements(const Tensor& from, int64_t from_offset, Tensor& to, int64_t to_offset, int64_t count);
void CopyBlock(const Dims& block, const Tensor& from, const View& from_view, Tensor& to, const View& to_view);

Tensor ReadBlock(const Tensor& x, const Dims& block, const View& view);
Tensor BroadcastTo(const Tensor& x, const Dims& dims);
// Axis i of the result is axis order[i] of x.
Tensor Transpose(const Tensor& x, const Ints& order);
Tensor SliceAxis(const Tensor& x, int axis, int64_t first, int64_t count);
// The slices of x at `indices` along an axis.
Tensor Take(const Tensor& x, int axis, const Ints& indices);
Tensor Concat(std::span<const Tensor> parts, int axis);

}  // namespace quantize::ops
