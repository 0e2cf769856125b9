#pragma once

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <span>
#include <vector>

#include "quant_kernels/context.h"
#include "quant_kernels/dispatch.h"

namespace quantize::kernels {

// A copy of some values that ends at an inaccessible page. This also catches masked vector accesses, which
// AddressSanitizer does not see.
template <class T>
class Fenced {
 public:
  explicit Fenced(const std::vector<T>& values) : size_(values.size()) {
    const int64_t page = sysconf(_SC_PAGESIZE);
    const int64_t usable = RoundUp(size_ * sizeof(T), page);
    mapped_ = usable + page;
    memory_ = static_cast<uint8_t*>(mmap(nullptr, mapped_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    mprotect(memory_ + usable, page, PROT_NONE);
    data_ = reinterpret_cast<T*>(memory_ + usable) - size_;
    std::copy(values.begin(), values.end(), data_);
  }
  Fenced(const Fenced&) = delete;
  ~Fenced() { munmap(memory_, mapped_); }

  T* data() const { return data_; }
  std::vector<T> values() const { return {data_, data_ + size_}; }

 private:
  int64_t size_, mapped_;
  uint8_t* memory_;
  T* data_;
};

class KernelTest : public testing::Test {
 protected:
  int Between(int low, int high) { return low + static_cast<int>(random_() % (high - low + 1)); }

  template <class T>
  std::vector<T> Random(int64_t count, int low, int high, float unit = 1) {
    std::vector<T> values(count);
    for (T& value : values) value = static_cast<T>(static_cast<float>(Between(low, high)) * unit);
    return values;
  }
  std::vector<uint8_t> RandomCodes(int64_t count) { return Random<uint8_t>(count, 0, 255); }

  static uint8_t Code(float value, CodeRange range) {
    return static_cast<uint8_t>(std::clamp<double>(double{std::rint(value)} + range.zero_point, range.low, range.high));
  }

  // Expects run(context, output) to write `expected` on every instruction set, alone and on two threads.
  template <class T, class Run>
  void ExpectEverywhere(const std::vector<T>& expected, const Run& run) {
    for (const KernelSet* kernels : SupportedKernelSets()) {
      for (ThreadPool* pool : {static_cast<ThreadPool*>(nullptr), &pool_}) {
        Context context(*kernels, pool);
        const Fenced<T> output{std::vector<T>(expected.size())};
        run(context, output.data());
        ASSERT_EQ(output.values(), expected) << kernels->name << " on " << context.threads() << " threads";
      }
    }
  }

 private:
  std::mt19937 random_{1};
  ThreadPool pool_{2};
};

}  // namespace quantize::kernels
