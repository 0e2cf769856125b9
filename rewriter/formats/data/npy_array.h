#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "rewriter/formats/byte_source.h"
#include "rewriter/graph/tensor.h"

namespace quantize {

// An array in NumPy's format, whose rows are read on demand, from any thread.
class NpyArray {
 public:
  static absl::StatusOr<NpyArray> Open(std::unique_ptr<ByteSource> source);

  DType dtype() const { return dtype_; }
  const Dims& dims() const { return dims_; }
  absl::StatusOr<Tensor> ReadAll() const;
  // The rows must exist.
  absl::StatusOr<Tensor> ReadRows(int64_t first, int64_t count) const;

 private:
  absl::Status ParseHeader(absl::string_view header);
  absl::Status ParseType(absl::string_view descr);
  absl::Status ReadFortranRows(int64_t first, const Dims& dims, char* into) const;
  absl::Status CopyInRowOrder();
  absl::StatusOr<Tensor> Read(int64_t first, const Dims& dims) const;

  std::unique_ptr<ByteSource> source_;
  int64_t data_offset_ = 0;
  DType dtype_ = DType::kUnknown;
  Dims dims_;
  int64_t item_size_ = 0;
  bool is_unicode_ = false;
  bool is_big_endian_ = false;
  bool is_fortran_ = false;
};

// A .npz file, or a .npy file, which holds one array with an empty name. Errors do not name the file.
class NpyArchive {
 public:
  static absl::StatusOr<NpyArchive> Open(const std::filesystem::path& path);

  const std::vector<std::string>& names() const { return names_; }
  // A member of a .npz file is unpacked into a temporary file, so that its rows can be read in any order.
  absl::StatusOr<NpyArray> OpenArray(int index) const;

 private:
  std::filesystem::path path_;
  std::vector<std::string> names_;
  // A zip_t, and where each array is in it.
  std::shared_ptr<void> zip_;
  std::vector<int64_t> members_;
};

}  // namespace quantize
