#include "rewriter/formats/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <random>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "rewriter/formats/byte_source.h"

namespace quantize {
namespace {

namespace fs = std::filesystem;

// Follows links, also to what does not exist yet, so that a rename replaces what a link points to.
fs::path Resolve(const fs::path& path) {
  constexpr int kMostLinks = 40;
  std::error_code error;
  fs::path target = fs::absolute(path, error);
  for (int i = 0; i < kMostLinks && fs::is_symlink(target, error); ++i) {
    target = target.parent_path() / fs::read_symlink(target, error);
  }
  const fs::path resolved = fs::weakly_canonical(target, error);
  if (error) return path;
  return resolved.has_filename() ? resolved : resolved.parent_path();
}

// In the same folder, since a rename cannot cross file systems.
fs::path TemporaryBeside(const fs::path& path) {
  return path.parent_path() / absl::StrFormat(".quantize-%d-%08x", getpid(), std::random_device()());
}

absl::Status WriteAndSync(std::FILE* file, absl::string_view bytes) {
  const bool written = file != nullptr && (bytes.empty() || std::fwrite(bytes.data(), bytes.size(), 1, file) == 1) &&
                       std::fflush(file) == 0 && (fsync(fileno(file)) == 0 || errno == EINVAL);
  return written ? absl::OkStatus() : SystemError("write it");
}

absl::Status WriteDirectly(const fs::path& path, absl::string_view bytes) {
  return WriteAndSync(FileHandle(std::fopen(path.c_str(), "wbe"), std::fclose).get(), bytes);
}

// Bytes that are on the disk without a name, so that they vanish with the process.
class UnnamedFile {
 public:
  static absl::StatusOr<UnnamedFile> Write(const fs::path& folder, absl::string_view bytes) {
    const int descriptor = open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
    // NFS and FAT have no such files. There, the bytes wait for their name.
    if (descriptor < 0 && errno == EOPNOTSUPP) return UnnamedFile(nullptr, bytes);
    if (descriptor < 0) return SystemError("write it");
    UnnamedFile unnamed(fdopen(descriptor, "wb"), bytes);
    RETURN_IF_ERROR(WriteAndSync(unnamed.file_.get(), bytes));
    return unnamed;
  }

  absl::Status Name(const fs::path& path) const {
    if (file_ == nullptr) return WriteDirectly(path, bytes_);
    const std::string self = absl::StrCat("/proc/self/fd/", fileno(file_.get()));
    if (linkat(AT_FDCWD, self.c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW) == 0) return absl::OkStatus();
    return SystemError("write it");
  }

 private:
  UnnamedFile(std::FILE* file, absl::string_view bytes) : file_(file, std::fclose), bytes_(bytes) {}

  FileHandle file_;
  absl::string_view bytes_;
};

// While it lives, an interrupt waits, so that none comes between giving a temporary name and taking it away.
auto HoldInterrupts() {
  sigset_t held, before;
  sigemptyset(&held);
  for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM}) sigaddset(&held, number);
  pthread_sigmask(SIG_BLOCK, &held, &before);
  return absl::MakeCleanup([before] { pthread_sigmask(SIG_SETMASK, &before, nullptr); });
}

void CopyPermissions(const fs::path& from, const fs::path& to) {
  std::error_code ignored;
  if (const fs::file_status earlier = fs::status(from, ignored); fs::exists(earlier)) {
    fs::permissions(to, earlier.permissions(), ignored);
  }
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

absl::Status ReplaceFolder(const fs::path& path, std::span<const FileContent> files) {
  std::error_code error;
  const bool exists = fs::exists(path, error);
  if (exists && !fs::is_directory(path, error)) return InvalidArgument("it is a file; name a folder");
  std::vector<UnnamedFile> written;
  for (const FileContent& file : files) {
    ASSIGN_OR_RETURN(UnnamedFile unnamed, At(file.path.string(), UnnamedFile::Write(path.parent_path(), file.bytes)));
    written.push_back(std::move(unnamed));
  }

  const auto hold = HoldInterrupts();
  const fs::path temporary = TemporaryBeside(path);
  if (!fs::create_directory(temporary, error)) return InvalidArgument("cannot create it: %s", error.message());
  const absl::Cleanup remove_temporary = [&] { fs::remove_all(temporary, error); };
  for (size_t i = 0; i < files.size(); ++i) {
    RETURN_IF_ERROR(At(files[i].path.string(), written[i].Name(temporary / files[i].path)));
  }
  const bool swaps = exists && !fs::is_empty(path, error);
  if (swaps) RETURN_IF_ERROR(LinkMissingEntries(path, temporary));
  CopyPermissions(path, temporary);
  if (renameat2(AT_FDCWD, temporary.c_str(), AT_FDCWD, path.c_str(), swaps ? RENAME_EXCHANGE : 0) == 0) {
    return absl::OkStatus();
  }
  return SystemError("replace it (name a new folder)");
}

struct Replacement {
  // As the caller spelled it.
  std::string name;
  fs::path target;
  fs::path temporary;
  UnnamedFile content;
};

absl::Status Replace(const std::vector<Replacement>& replacements) {
  const auto hold = HoldInterrupts();
  const absl::Cleanup remove_temporaries = [&] {
    for (const Replacement& replacement : replacements) unlink(replacement.temporary.c_str());
  };
  for (const Replacement& replacement : replacements) {
    RETURN_IF_ERROR(At(replacement.name, replacement.content.Name(replacement.temporary)));
    CopyPermissions(replacement.target, replacement.temporary);
  }
  for (const Replacement& replacement : replacements) {
    if (std::rename(replacement.temporary.c_str(), replacement.target.c_str()) != 0) {
      return At(replacement.name, SystemError("write it"));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::string> ReadFile(const fs::path& path, int64_t most_bytes) {
  ASSIGN_OR_RETURN(const std::unique_ptr<ByteSource> file, At(path.string(), OpenFile(path)));
  if (file->size() > most_bytes) {
    return InvalidArgument("%s: it has %d bytes, beyond the limit of %d for such a file; is it the right one?",
                           path.string(), file->size(), most_bytes);
  }
  return At(path.string(), file->Read(0, file->size()));
}

absl::Status WriteFile(const fs::path& path, absl::string_view bytes) {
  const FileContent file{path, bytes};
  return WriteFiles({&file, 1});
}

absl::Status WriteFiles(std::span<const FileContent> files) {
  std::vector<Replacement> replacements;
  for (const FileContent& file : files) {
    const std::string name = file.path.string();
    std::error_code error;
    if (fs::is_directory(file.path, error)) return InvalidArgument("%s: it is a folder; name a file", name);
    if (fs::is_other(file.path, error)) {
      RETURN_IF_ERROR(At(name, WriteDirectly(file.path, file.bytes)));
      continue;
    }
    const fs::path target = Resolve(file.path);
    ASSIGN_OR_RETURN(UnnamedFile content, At(name, UnnamedFile::Write(target.parent_path(), file.bytes)));
    replacements.push_back({name, target, TemporaryBeside(target), std::move(content)});
  }
  return Replace(replacements);
}

absl::Status WriteFolder(const fs::path& path, std::span<const FileContent> files) {
  return At(path.string(), ReplaceFolder(Resolve(path), files));
}

bool IsSameFile(const fs::path& a, const fs::path& b) {
  std::error_code error;
  return !a.empty() && !b.empty() && (fs::equivalent(a, b, error) || Resolve(a) == Resolve(b));
}

}  // namespace quantize
