#include "rewriter/runtime/fused/step.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "rewriter/ops/shapes.h"

namespace quantize::fused {

int64_t View::Count(int first, int end) const {
  return std::accumulate(dims.begin() + first, dims.begin() + end, int64_t{1}, std::multiplies<>());
}

bool Step::IsPerSample(Views in) const {
  return std::none_of(in.begin(), in.end(), [](const View* view) { return view->constant; });
}

int64_t ElementBytes(Value value) { return value.port == kSparePort ? 1 : static_cast<int64_t>(SizeOf(value.dtype())); }

bool IsPerChannel(const Tensor& constant, int rank, int64_t channels) {
  if (constant.rank() > rank) return false;
  return constant.size() == 1 || (constant.size() == channels && constant.dim(-1) == channels);
}

std::optional<Dims> BroadcastDims(const Dims& a, const Dims& b) {
  const absl::StatusOr<Shape> shape = ops::Broadcast(Shape(a), Shape(b));
  return shape.ok() ? std::optional(shape->dims()) : std::nullopt;
}

bool BroadcastsWithinSamples(Views in) {
  int rank = 0;
  for (const View* view : in) rank = std::max(rank, view->rank());
  return rank > 0 && std::all_of(in.begin(), in.end(), [&](const View* view) {
           return view->constant ? view->rank() < rank || view->dims[0] == 1 : view->rank() == rank;
         });
}

kernels::ImageShape AsImages(const Dims& dims) {
  if (dims.size() == 4) return {dims[0], dims[1], dims[2], dims[3]};
  return {dims[0], 1, 1, dims[1]};
}

}  // namespace quantize::fused
