#include "rewriter/graph/tensor.h"

#include <sys/mman.h>

#include <cstdlib>
#include <cstring>
#include <new>

namespace quantize {
namespace {

// Faulting in a large tensor page by page takes longer than computing it.
void PreferHugePages(void* block, size_t bytes) {
  constexpr size_t kHugePage = 2 << 20;
  if (std::align(kHugePage, kHugePage, block, bytes) != nullptr)
    madvise(block, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
}

std::shared_ptr<void> Allocate(DType dtype, int64_t count, bool zeroed) {
  if (count < 0) throw std::bad_alloc();
  if (dtype == DType::kString) return std::make_shared<std::string[]>(count);
  const size_t element_size = std::max<size_t>(SizeOf(dtype), 1);
  count = std::max<int64_t>(count, 1);
  // calloc leaves large zero tensors, such as optimizer slots, unmapped until they are read.
  void* block = zeroed ? std::calloc(count, element_size) : reallocarray(nullptr, count, element_size);
  if (block == nullptr) throw std::bad_alloc();
  if (!zeroed) PreferHugePages(block, count * element_size);
  return {block, std::free};
}

void CopyElements(const Tensor& from, Tensor& to, int64_t offset) {
  if (from.dtype() == DType::kString) {
    std::copy_n(from.data<std::string>(), from.size(), to.mutable_data<std::string>() + offset);
  } else {
    std::copy_n(from.data<char>(), from.byte_size(), to.mutable_data<char>() + offset * SizeOf(to.dtype()));
  }
}

}  // namespace

Tensor::Tensor(DType dtype, Dims dims, std::shared_ptr<void> elements)
    : dtype_(dtype), dims_(std::move(dims)), size_(NumElements(dims_)), elements_(std::move(elements)) {}

Tensor::Tensor(DType dtype, Dims dims) : Tensor(dtype, std::move(dims), nullptr) {
  elements_ = Allocate(dtype_, size_, /*zeroed=*/true);
}

Tensor Tensor::Uninitialized(DType dtype, Dims dims) {
  std::shared_ptr<void> elements = Allocate(dtype, NumElements(dims), /*zeroed=*/false);
  return Tensor(dtype, std::move(dims), std::move(elements));
}

Tensor Tensor::FromBytes(DType dtype, Dims dims, const void* bytes) {
  Tensor tensor = Uninitialized(dtype, std::move(dims));
  std::copy_n(static_cast<const char*>(bytes), tensor.byte_size(), tensor.mutable_data<char>());
  return tensor;
}

Tensor Tensor::Rows(int64_t first, int64_t count) const {
  Dims dims = dims_;
  dims[0] = 1;
  const size_t row_bytes = NumElements(dims) * (dtype_ == DType::kString ? sizeof(std::string) : SizeOf(dtype_));
  dims[0] = count;
  return Tensor(dtype_, std::move(dims), {elements_, static_cast<char*>(elements_.get()) + first * row_bytes});
}

Tensor Tensor::Clone() const {
  Tensor copy = Uninitialized(dtype_, dims_);
  CopyElements(*this, copy, 0);
  return copy;
}

std::vector<int64_t> Tensor::ToInts() const {
  const Tensor cast = CastTo(DType::kInt64);
  return {cast.data<int64_t>(), cast.data<int64_t>() + size_};
}

std::vector<float> Tensor::ToFloats() const {
  const Tensor cast = CastTo(DType::kFloat);
  return {cast.data<float>(), cast.data<float>() + size_};
}

bool Tensor::operator==(const Tensor& other) const {
  if (dtype_ != other.dtype_ || dims_ != other.dims_) return false;
  if (elements_ == other.elements_) return true;
  if (dtype_ == DType::kString)
    return std::equal(data<std::string>(), data<std::string>() + size_, other.data<std::string>());
  return SizeOf(dtype_) > 0 && bytes() == other.bytes();
}

Tensor JoinRows(std::span<const Tensor> parts) {
  Dims dims = parts.front().rank() == 0 ? Dims{0} : parts.front().dims();
  dims[0] = 0;
  for (const Tensor& part : parts) dims[0] += part.rank() == 0 ? 1 : part.dim(0);
  Tensor joined = Tensor::Uninitialized(parts.front().dtype(), std::move(dims));
  int64_t offset = 0;
  for (const Tensor& part : parts) {
    CopyElements(part, joined, offset);
    offset += part.size();
  }
  return joined;
}

}  // namespace quantize
