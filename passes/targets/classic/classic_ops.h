#pragma once

#include <span>

#include "passes/targets/classic/ranged.h"

// Where a stock op would give a wrong result, these fail with the reason, and the caller computes in float.
namespace quantize::classic {

// What a computation ends in: a clamp, and a grid unless the range is found at run time.
struct Destination {
  std::optional<Grid> grid;
  Range clamp = Range::Unbounded();
};

// Requantize, and QuantizedRelu or QuantizedRelu6 where the grid does not clamp by itself.
absl::StatusOr<Bytes> Finish(Patch& patch, const Sums& sums, const Destination& to);
// The same for codes, which are left alone if they fit already.
absl::StatusOr<Bytes> Finish(Patch& patch, const Bytes& bytes, const Destination& to);

// The shapes must be ones that the ops broadcast correctly.
absl::StatusOr<Bytes> Add(Patch& patch, const Bytes& a, const Bytes& b, const Destination& to);
Sums Multiply(Patch& patch, const Bytes& a, const Bytes& b);

absl::StatusOr<Bytes> Concatenate(Patch& patch, const Node& concat, std::span<const Bytes> parts,
                                  const Destination& to);

Bytes MaxPool(Patch& patch, const Node& pool, const Bytes& x);
// For a Reshape, or for a Squeeze or ExpandDims whose result has at most one unknown dimension.
std::optional<Bytes> Reshape(Patch& patch, const Node& node, const Bytes& x);

}  // namespace quantize::classic
