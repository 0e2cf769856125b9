#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "absl/strings/string_view.h"
#include "rewriter/graph/limits.h"
#include "rewriter/graph/status.h"

namespace quantize {

// A Git LFS pointer is refused, since it stands in for a file that was never fetched.
absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path, int64_t most_bytes = limits::kModelFileBytes);

struct FileContent {
  std::filesystem::path path;
  absl::string_view bytes;
};

// After a failure or a kill, `path` holds what it held before.
absl::Status WriteFile(const std::filesystem::path& path, absl::string_view bytes);

// The same for several: none is replaced before all are on the disk.
absl::Status WriteFiles(std::span<const FileContent> files);

// A new folder with `files`, whose paths are plain names, takes the place of `path` in one step. The other entries of
// an earlier folder are kept.
absl::Status WriteFolder(const std::filesystem::path& path, std::span<const FileContent> files);

// Whether both are one file or folder, under whatever names, or will be once it is written.
bool IsSameFile(const std::filesystem::path& a, const std::filesystem::path& b);

}  // namespace quantize
