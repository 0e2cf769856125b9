#include "rewriter/formats/files.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <random>

#include "absl/cleanup/cleanup.h"
#include "rewriter/formats/byte_source.h"

namespace quantize {
namespace {

namespace fs = std::filesystem;

// Follows links, so that a rename replaces what a link points to.
fs::path Resolve(const fs::path& path) {
  std::error_code error;
  const fs::path resolved = fs::weakly_canonical(fs::absolute(path, error), error);
  if (error) return path;
  return resolved.has_filename() ? resolved : resolved.parent_path();
}

// In the same folder, since a rename cannot cross file systems.
fs::path TemporaryBeside(const fs::path& path) {
  return path.parent_path() / absl::StrFormat(".quantize-%d-%08x", getpid(), std::random_device()());
}

absl::Status WriteDirectly(const fs::path& path, absl::string_view bytes) {
  const FileHandle file(std::fopen(path.c_str(), "wbe"), std::fclose);
  if (file == nullptr) return SystemError("write it");
  const bool written = (bytes.empty() || std::fwrite(bytes.data(), bytes.size(), 1, file.get()) == 1) &&
                       std::fflush(file.get()) == 0 && (fsync(fileno(file.get())) == 0 || errno == EINVAL);
  return written ? absl::OkStatus() : SystemError("write it");
}

absl::Status ReplaceFile(const fs::path& path, absl::string_view bytes) {
  std::error_code error;
  if (fs::is_other(path, error)) return WriteDirectly(path, bytes);
  const fs::path target = Resolve(path);
  const fs::path temporary = TemporaryBeside(target);
  const absl::Cleanup remove_temporary = [&] { fs::remove(temporary, error); };
  RETURN_IF_ERROR(WriteDirectly(temporary, bytes));
  return std::rename(temporary.c_str(), target.c_str()) == 0 ? absl::OkStatus() : SystemError("write it");
}

absl::Status LinkMissingEntries(const fs::path& from, const fs::path& to) {
  constexpr auto kAsLinks =
      fs::copy_options::recursive | fs::copy_options::copy_symlinks | fs::copy_options::create_hard_links;
  std::error_code error;
  for (fs::directory_iterator entry(from, error), end; !error && entry != end; entry.increment(error)) {
    const fs::path twin = to / entry->path().filename();
    if (!fs::exists(twin, error)) fs::copy(entry->path(), twin, kAsLinks, error);
    if (error) break;
  }
  return error ? InvalidArgument("cannot keep its files (%s); name a new folder", error.message()) : absl::OkStatus();
}

absl::Status ReplaceFolder(const fs::path& path, absl::FunctionRef<absl::Status(const fs::path&)> fill) {
  std::error_code error;
  const bool exists = fs::exists(path, error);
  if (exists && !fs::is_directory(path, error)) return InvalidArgument("it is a file; name a folder");
  const fs::path temporary = TemporaryBeside(path);
  if (!fs::create_directory(temporary, error)) return InvalidArgument("cannot create it: %s", error.message());
  const absl::Cleanup remove_temporary = [&] { fs::remove_all(temporary, error); };
  RETURN_IF_ERROR(fill(temporary));
  const bool swaps = exists && !fs::is_empty(path, error);
  if (swaps) RETURN_IF_ERROR(LinkMissingEntries(path, temporary));
  if (renameat2(AT_FDCWD, temporary.c_str(), AT_FDCWD, path.c_str(), swaps ? RENAME_EXCHANGE : 0) == 0) {
    return absl::OkStatus();
  }
  return SystemError("replace it (name a new folder)");
}

}  // namespace

absl::StatusOr<std::string> ReadFile(const fs::path& path) {
  ASSIGN_OR_RETURN(const std::unique_ptr<ByteSource> file, At(path.string(), OpenFile(path)));
  return At(path.string(), file->Read(0, file->size()));
}

absl::Status WriteFile(const fs::path& path, absl::string_view bytes) {
  return At(path.string(), ReplaceFile(path, bytes));
}

absl::Status WriteFolder(const fs::path& path, absl::FunctionRef<absl::Status(const fs::path&)> fill) {
  return At(path.string(), ReplaceFolder(Resolve(path), fill));
}

bool IsSameFile(const fs::path& a, const fs::path& b) {
  std::error_code error;
  return fs::equivalent(a, b, error);
}

}  // namespace quantize
