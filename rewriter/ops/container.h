#pragma once

#include <memory>
#include <vector>

#include "rewriter/ops/call.h"

namespace quantize::ops {

// What a TensorArray or a TensorList holds while a graph runs.
class Container {
 public:
  static absl::StatusOr<Container> Create(DType dtype, Shape element_shape, int64_t size, bool grows);
  // The container behind a resource or variant.
  static absl::StatusOr<Container*> Of(Tensor handle);
  Tensor IntoHandle(DType dtype, Dims dims) &&;

  int64_t size() const { return std::ssize(elements_); }
  const Shape& element_shape() const { return element_shape_; }
  absl::Status Resize(int64_t size);

  // With `grows`, as with a container that always does, an index beyond the end extends it.
  absl::Status Set(int64_t index, const Tensor& element, bool grows = false);
  // Sets an element from each row of `rows`.
  absl::Status Scatter(const Ints& indices, const Tensor& rows, bool grows = false);
  // Sets the elements from 0 on to runs of rows.
  absl::Status Split(const Tensor& rows, const Ints& lengths);

  // An element that was never set is zeros, in the shape that `hint` and the other elements give.
  Result Get(int64_t index, const Shape& hint) const;
  Result Stack(const Ints& indices, const Shape& hint) const;
  // All elements joined along their first axis, and their lengths.
  Results Join(const Shape& hint) const;

  Ints AllIndices() const;

 private:
  Result Zeros(const Shape& hint) const;

  DType dtype_ = DType::kUnknown;
  Shape element_shape_;
  bool grows_ = false;
  // Pointers, since a list is copied for every change.
  std::vector<std::shared_ptr<const Tensor>> elements_;
};

// These three yield what is read from the container in input 0.
absl::Status YieldFromContainer(Call& call, DType dtype, const Shape& shape,
                                absl::FunctionRef<Result(const Container&)> read);
absl::Status YieldContainerSize(Call& call);
absl::Status YieldJoinedElements(Call& call, DType dtype, const Shape& element);

// The type of a handle or a flow whose container holds such elements.
TensorType Holding(TensorType handle, TensorType element);
// The same after `element` has joined them.
TensorType AlsoHolding(TensorType handle, const TensorType& element);
// What inference knows of the elements behind such a type, and from `hint`.
Shape ElementShape(const TensorType& handle, const Shape& hint);

}  // namespace quantize::ops
