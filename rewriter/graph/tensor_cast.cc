#include <Eigen/Core>
#include <limits>

#include "rewriter/graph/tensor.h"

namespace quantize {
namespace {

// Calls `visit` with a value of the C++ type that stores `dtype`, if that is a real number or a bool.
template <class Visitor>
void VisitNumeric(DType dtype, Visitor visit) {
  const DType storage = StorageOf(dtype);
  const auto try_each = [&](auto... zeros) { ((storage == DTypeOf<decltype(zeros)>() ? visit(zeros) : void()), ...); };
  try_each(float{}, double{}, bool{}, int8_t{}, uint8_t{}, int16_t{}, uint16_t{}, int32_t{}, uint32_t{}, int64_t{},
           uint64_t{});
}

template <class To, class From>
To Convert(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>) {
    // Out of range is undefined in C++. This gives what x86 does: the lowest integer, then wrapped if narrower.
    using Wide = std::conditional_t<sizeof(To) < 4 || std::is_same_v<To, int32_t>, int32_t, int64_t>;
    constexpr Wide kLowest = std::numeric_limits<Wide>::min();
    const bool fits = value >= static_cast<From>(kLowest) && value < -static_cast<From>(kLowest);
    return static_cast<To>(fits ? static_cast<Wide>(value) : kLowest);
  } else {
    return static_cast<To>(value);
  }
}

template <class From, class To>
Tensor ConvertAll(const Tensor& from, DType dtype) {
  Tensor to = Tensor::Uninitialized(dtype, from.dims());
  std::transform(from.data<From>(), from.data<From>() + from.size(), to.mutable_data<To>(),
                 [](From value) { return Convert<To>(value); });
  return to;
}

}  // namespace

Tensor Tensor::CastTo(DType dtype) const {
  if (StorageOf(dtype) == StorageOf(dtype_)) return Bitcast(dtype);
  if (dtype_ == DType::kHalf) return ConvertAll<Eigen::half, float>(*this, DType::kFloat).CastTo(dtype);
  if (dtype_ == DType::kBfloat16) return ConvertAll<Eigen::bfloat16, float>(*this, DType::kFloat).CastTo(dtype);
  if (dtype == DType::kHalf) return ConvertAll<float, Eigen::half>(CastTo(DType::kFloat), dtype);
  if (dtype == DType::kBfloat16) return ConvertAll<float, Eigen::bfloat16>(CastTo(DType::kFloat), dtype);
  Tensor result;
  VisitNumeric(dtype_, [&](auto from) {
    VisitNumeric(dtype, [&](auto to) { result = ConvertAll<decltype(from), decltype(to)>(*this, dtype); });
  });
  return result.dtype() == dtype ? result : Tensor(dtype, dims_);
}

}  // namespace quantize
