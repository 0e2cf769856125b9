#pragma once

#include <algorithm>
#include <cassert>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "rewriter/graph/dtype.h"
#include "rewriter/graph/shape.h"

namespace quantize {

// A dense row-major array. Copies share their elements, so only a tensor's creator may write to it.
class Tensor {
 public:
  Tensor() = default;
  // Filled with zeros or empty strings. Sizes that come from a file must have been checked.
  Tensor(DType dtype, Dims dims);
  // Over elements that live elsewhere; `elements` may be an aliasing or a non-owning pointer.
  Tensor(DType dtype, Dims dims, std::shared_ptr<void> elements);

  static Tensor Uninitialized(DType dtype, Dims dims);
  static Tensor FromBytes(DType dtype, Dims dims, const void* bytes);

  template <class T>
  static Tensor Of(Dims dims, const std::vector<T>& values) {
    Tensor tensor = Uninitialized(DTypeOf<T>(), std::move(dims));
    assert(tensor.size() == static_cast<int64_t>(values.size()));
    std::copy(values.begin(), values.end(), tensor.mutable_data<T>());
    return tensor;
  }
  template <class T>
  static Tensor Vector(const std::vector<T>& values) {
    return Of<T>({static_cast<int64_t>(values.size())}, values);
  }
  template <class T>
  static Tensor Scalar(T value) {
    return Of<T>({}, {std::move(value)});
  }

  DType dtype() const { return dtype_; }
  const Dims& dims() const { return dims_; }
  int rank() const { return static_cast<int>(dims_.size()); }
  // A negative axis counts from the end.
  int64_t dim(int axis) const { return dims_[axis < 0 ? axis + rank() : axis]; }
  int64_t size() const { return size_; }
  size_t byte_size() const { return size_ * SizeOf(dtype_); }

  // T must be the storage type. For a resource or variant it is whatever object the op put there.
  template <class T>
  const T* data() const {
    return static_cast<const T*>(elements_.get());
  }
  template <class T>
  T* mutable_data() {
    return static_cast<T*>(elements_.get());
  }
  template <class T>
  std::span<const T> values() const {
    return {data<T>(), static_cast<size_t>(size_)};
  }
  template <class T>
  std::span<T> mutable_values() {
    return {mutable_data<T>(), static_cast<size_t>(size_)};
  }
  std::span<const float> floats() const { return values<float>(); }
  std::span<float> mutable_floats() { return mutable_values<float>(); }
  absl::string_view bytes() const { return {data<char>(), byte_size()}; }

  // These three share the elements.
  Tensor Reshaped(Dims dims) const { return Tensor(dtype_, std::move(dims), elements_); }
  Tensor Bitcast(DType same_size) const { return Tensor(same_size, dims_, elements_); }
  Tensor Rows(int64_t first, int64_t count) const;

  Tensor Clone() const;

  // Converts between real, integer and bool types as TensorFlow's Cast does; shares if the type is the same.
  // Strings, complex numbers and handles convert to zeros.
  Tensor CastTo(DType dtype) const;
  std::vector<int64_t> ToInts() const;
  std::vector<float> ToFloats() const;

  // Same type, dimensions and bits.
  bool operator==(const Tensor& other) const;

 private:
  DType dtype_ = DType::kUnknown;
  Dims dims_;
  int64_t size_ = 0;
  std::shared_ptr<void> elements_;
};

// Joins tensors of one type and row shape along the first axis; scalars count as one row each.
Tensor JoinRows(std::span<const Tensor> parts);

}  // namespace quantize
