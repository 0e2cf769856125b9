#include "quant_kernels/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <new>

namespace quantize::kernels {
namespace {

constexpr int64_t kHugePage = 2 << 20;
constexpr int64_t kFirstChunk = 64 << 10;
constexpr int64_t kLargestChunk = 32 << 20;

}  // namespace

void Buffer::Free::operator()(uint8_t* data) const { ::operator delete(data, std::align_val_t{alignment}); }

uint8_t* Buffer::Reserve(int64_t bytes) {
  if (data_ != nullptr && bytes <= size_) return data();
  data_.reset();
  const bool huge = bytes >= kHugePage / 8;
  const size_t alignment = huge ? kHugePage : kCacheLine;
  size_ = huge ? RoundUp(bytes, kHugePage) : bytes;
  data_ = {static_cast<uint8_t*>(::operator new(size_, std::align_val_t{alignment})), Free{alignment}};
  if (huge) madvise(data(), size_, MADV_HUGEPAGE);
  return data();
}

void WeightStore::Clear() {
  if (!chunks_.empty()) chunks_.erase(chunks_.begin(), chunks_.end() - 1);
  used_ = 0;
}

uint8_t* WeightStore::AllocateBytes(int64_t bytes) {
  bytes = RoundUp(bytes, kCacheLine);
  if (chunks_.empty() || used_ + bytes > chunks_.back().size()) {
    const int64_t grown = chunks_.empty() ? kFirstChunk : std::min(4 * chunks_.back().size(), kLargestChunk);
    chunks_.emplace_back().Reserve(std::max(bytes, grown));
    used_ = 0;
  }
  uint8_t* memory = chunks_.back().data() + used_;
  used_ += bytes;
  std::memset(memory, 0, bytes);
  return memory;
}

}  // namespace quantize::kernels
