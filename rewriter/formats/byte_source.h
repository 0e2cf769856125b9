#pragma once

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>

#include "rewriter/graph/status.h"

namespace quantize {

// Bytes that are read piece by piece, from any thread.
class ByteSource {
 public:
  virtual ~ByteSource() = default;

  virtual int64_t size() const = 0;
  // Fails, saying that the file is cut short, unless all these bytes exist.
  absl::Status CheckRange(int64_t offset, int64_t count) const;
  absl::Status Read(int64_t offset, int64_t count, char* into) const;
  absl::StatusOr<std::string> Read(int64_t offset, int64_t count) const;

 private:
  virtual absl::Status ReadInRange(int64_t offset, int64_t count, char* into) const = 0;
};

using FileHandle = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

// Errors do not name the file.
absl::StatusOr<std::unique_ptr<ByteSource>> OpenFile(const std::filesystem::path& path);
absl::StatusOr<std::unique_ptr<ByteSource>> SourceOfFile(FileHandle file);
// A file in $TMPDIR that has no name, and so vanishes when it is closed.
absl::StatusOr<FileHandle> CreateScratchFile();
// The bytes must outlive the source.
std::unique_ptr<ByteSource> SourceOfBytes(absl::string_view bytes);

// What errno says, as "cannot ACTION: reason".
absl::Status SystemError(absl::string_view action);

}  // namespace quantize
