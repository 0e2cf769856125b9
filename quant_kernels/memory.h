#pragma once

#include <cstdint>
#include <cstdlib>
#include <memory>
#include <vector>

namespace quantize::kernels {

inline constexpr int64_t kCacheLine = 64;

constexpr int64_t DivideUp(int64_t value, int64_t divisor) { return (value + divisor - 1) / divisor; }
constexpr int64_t RoundUp(int64_t value, int64_t multiple) { return DivideUp(value, multiple) * multiple; }

// Uninitialized memory that starts on a cache line. Large buffers ask for huge pages.
class Buffer {
 public:
  // Makes room for `bytes`; growing discards the contents.
  uint8_t* Reserve(int64_t bytes);

  uint8_t* data() const { return data_.get(); }
  int64_t size() const { return size_; }

 private:
  struct Free {
    void operator()(uint8_t* data) const;
    size_t alignment;
  };

  std::unique_ptr<uint8_t, Free> data_{nullptr, Free{}};
  int64_t size_ = 0;
};

// Holds the packed weights of many layers back to back, so that each layer's prefetch runs on into the next one's.
class WeightStore {
 public:
  // Zeroed, on a cache line, and valid as long as the store.
  template <class T>
  T* Allocate(int64_t count) {
    return reinterpret_cast<T*>(AllocateBytes(count * static_cast<int64_t>(sizeof(T))));
  }

  // Ends all allocations, and keeps memory for the next ones.
  void Clear();

 private:
  uint8_t* AllocateBytes(int64_t bytes);

  std::vector<Buffer> chunks_;
  int64_t used_ = 0;
};

}  // namespace quantize::kernels
