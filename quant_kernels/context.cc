#include "quant_kernels/context.h"

#include <algorithm>

namespace quantize::kernels {
namespace {

constexpr int64_t kMinCyclesPerThread = 3000;

}  // namespace

void Context::Split(int64_t count, int64_t cycles, absl::FunctionRef<void(Range, Scratch&)> body) {
  if (count <= 0) return;
  const int64_t parts = std::min<int64_t>({threads(), count, cycles / kMinCyclesPerThread});
  if (parts <= 1) return body({0, count}, scratch_[0]);
  pool_->Share(parts, [&](int64_t part) { body(EvenPart(count, parts, part), scratch_[part]); });
}

}  // namespace quantize::kernels
