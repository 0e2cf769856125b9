#pragma once

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "quant_kernels/kernel_set.h"
#include "quant_kernels/memory.h"
#include "quant_kernels/thread_pool.h"

namespace quantize::kernels {

struct Range {
  int64_t begin = 0, end = 0;
  int64_t size() const { return end - begin; }
};

// Part `index` of [0, count) cut evenly into `parts`.
inline Range EvenPart(int64_t count, int64_t parts, int64_t index) {
  return {count * index / parts, count * (index + 1) / parts};
}

// Temporary memory of one thread, kept from call to call.
struct alignas(kCacheLine) Scratch {
  Buffer staging;
  Buffer padding;
  Buffer expanded;
  std::vector<int64_t> offsets;
  std::vector<const uint8_t*> rows;
  std::vector<int32_t> sums;
  std::vector<float> floats;
};

// What an operator runs on: an instruction set, threads and their scratch memory. It serves one call at a time.
class Context {
 public:
  // Without a pool, everything runs on the calling thread.
  explicit Context(const KernelSet& kernels, ThreadPool* pool = nullptr)
      : kernels_(&kernels), pool_(pool), scratch_(pool == nullptr ? 1 : pool->threads()) {}

  const KernelSet& kernels() const { return *kernels_; }
  int threads() const { return static_cast<int>(scratch_.size()); }

  // For what an operator prepares on the calling thread before it splits its work.
  Buffer& shared_buffer() { return shared_buffer_; }
  WeightStore& shared_weights() { return shared_weights_; }

  // Gives each thread one run of [0, count). `cycles` estimates the whole job; short ones are not worth a hand-off.
  void Split(int64_t count, int64_t cycles, absl::FunctionRef<void(Range, Scratch&)> body);

 private:
  const KernelSet* kernels_;
  ThreadPool* pool_;
  std::vector<Scratch> scratch_;
  Buffer shared_buffer_;
  WeightStore shared_weights_;
};

}  // namespace quantize::kernels
