#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace quantize {

using Dims = std::vector<int64_t>;

inline constexpr int64_t kUnknownDim = -1;

// The product of `dims`, or -1 if one is unknown or the product overflows.
int64_t NumElements(const Dims& dims);

// "[?,224,224,3]"
std::string ToString(const Dims& dims);

// What is known of a tensor's dimensions before it is computed.
class Shape {
 public:
  // Of unknown rank.
  Shape() = default;
  Shape(Dims dims) : dims_(std::move(dims)), has_rank_(true) {}
  Shape(std::initializer_list<int64_t> dims) : Shape(Dims(dims)) {}

  static Shape Scalar() { return Shape(Dims{}); }
  static Shape OfRank(int rank) { return Shape(Dims(rank, kUnknownDim)); }

  bool has_rank() const { return has_rank_; }
  // -1 if unknown.
  int rank() const { return has_rank_ ? static_cast<int>(dims_.size()) : -1; }
  const Dims& dims() const { return dims_; }
  // A negative axis counts from the end. An axis that the shape is not known to have gives kUnknownDim.
  int64_t dim(int axis) const;
  // -1 if unknown.
  int64_t num_elements() const { return has_rank_ ? NumElements(dims_) : -1; }
  bool is_static() const { return num_elements() >= 0; }

  bool operator==(const Shape&) const = default;

 private:
  Dims dims_;
  bool has_rank_ = false;
};

std::string ToString(const Shape& shape);

inline bool Compatible(int64_t a, int64_t b) { return a == b || a == kUnknownDim || b == kUnknownDim; }

// All that two descriptions of one tensor say together; nothing if they contradict each other.
std::optional<Shape> Unify(const Shape& a, const Shape& b);

// What holds for a tensor that has either shape.
Shape Generalize(const Shape& a, const Shape& b);

}  // namespace quantize
