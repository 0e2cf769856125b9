#pragma once

#include <span>

#include "absl/functional/function_ref.h"
#include "rewriter/graph/status.h"
#include "rewriter/graph/tensor.h"

namespace quantize {

namespace schema {
class TensorSliceProto;
}

// A box within a tensor: one part of a partitioned variable.
struct Slice {
  Dims start;
  Dims size;
};

// Both check that the box lies within `whole`. `text` is as for Checkpoint::Read(); if empty, it means all of `whole`.
absl::StatusOr<Slice> ParseSlice(absl::string_view text, const Dims& whole);
absl::StatusOr<Slice> DecodeSlice(const schema::TensorSliceProto& proto, const Dims& whole);

Tensor CutSlice(const Tensor& whole, const Slice& slice);

// `read` is given the index of a slice and returns its elements.
absl::StatusOr<Tensor> JoinSlices(DType dtype, const Dims& whole, std::span<const Slice> slices,
                                  absl::FunctionRef<absl::StatusOr<Tensor>(int)> read);

}  // namespace quantize
