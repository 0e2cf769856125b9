#pragma once

#include <filesystem>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/strings/string_view.h"
#include "rewriter/graph/status.h"

namespace quantize {

// A Git LFS pointer is refused, since it stands in for a file that was never fetched.
absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path);

// After a failure or a kill, `path` holds what it held before.
absl::Status WriteFile(const std::filesystem::path& path, absl::string_view bytes);

// `fill` writes into a new folder, which then takes the place of `path` in one step. Entries of an earlier folder that
// `fill` did not write are kept.
absl::Status WriteFolder(const std::filesystem::path& path,
                         absl::FunctionRef<absl::Status(const std::filesystem::path&)> fill);

// Whether both exist and are one file or folder, under whatever names.
bool IsSameFile(const std::filesystem::path& a, const std::filesystem::path& b);

}  // namespace quantize
