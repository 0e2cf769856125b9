#include "rewriter/formats/byte_source.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

namespace quantize {
namespace {

class FileSource : public ByteSource {
 public:
  FileSource(FileHandle file, int64_t size) : file_(std::move(file)), size_(size) {}
  int64_t size() const override { return size_; }

 private:
  absl::Status ReadInRange(int64_t offset, int64_t count, char* into) const override {
    for (int64_t done = 0; done < count;) {
      const ssize_t read = pread(fileno(file_.get()), into + done, count - done, offset + done);
      if (read < 0) return SystemError("read it");
      if (read == 0) return InvalidArgument("it shrank while it was being read");
      done += read;
    }
    return absl::OkStatus();
  }

  FileHandle file_;
  int64_t size_;
};

class MemorySource : public ByteSource {
 public:
  explicit MemorySource(absl::string_view bytes) : bytes_(bytes) {}
  int64_t size() const override { return static_cast<int64_t>(bytes_.size()); }

 private:
  absl::Status ReadInRange(int64_t offset, int64_t count, char* into) const override {
    std::copy_n(bytes_.data() + offset, count, into);
    return absl::OkStatus();
  }

  absl::string_view bytes_;
};

}  // namespace

absl::Status ByteSource::CheckRange(int64_t offset, int64_t count) const {
  if (offset >= 0 && count >= 0 && count <= size() - offset) return absl::OkStatus();
  return InvalidArgument("it is truncated: it has %d bytes, but %d are expected from byte %d on; copy it again", size(),
                         count, offset);
}

absl::Status ByteSource::Read(int64_t offset, int64_t count, char* into) const {
  RETURN_IF_ERROR(CheckRange(offset, count));
  return ReadInRange(offset, count, into);
}

absl::StatusOr<std::string> ByteSource::Read(int64_t offset, int64_t count) const {
  RETURN_IF_ERROR(CheckRange(offset, count));
  std::string bytes(count, '\0');
  RETURN_IF_ERROR(ReadInRange(offset, count, bytes.data()));
  return bytes;
}

absl::StatusOr<std::unique_ptr<ByteSource>> OpenFile(const std::filesystem::path& path) {
  // Opening a pipe would wait for its writer.
  struct stat info{};
  if (stat(path.c_str(), &info) != 0) return SystemError("open it");
  if (!S_ISREG(info.st_mode)) return InvalidArgument("it is a folder, pipe or device, where a file is needed");
  FileHandle file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (file == nullptr) return SystemError("open it");
  ASSIGN_OR_RETURN(std::unique_ptr<ByteSource> source, SourceOfFile(std::move(file)));

  constexpr absl::string_view kLfsPointer = "version https://git-lfs.github.com/";
  ASSIGN_OR_RETURN(const std::string head, source->Read(0, std::min<int64_t>(source->size(), kLfsPointer.size())));
  if (head == kLfsPointer) return InvalidArgument("it is a Git LFS pointer; run `git lfs pull` to fetch the real file");
  return source;
}

absl::StatusOr<std::unique_ptr<ByteSource>> SourceOfFile(FileHandle file) {
  struct stat info{};
  if (std::fflush(file.get()) != 0 || fstat(fileno(file.get()), &info) != 0) return SystemError("read it");
  return std::unique_ptr<ByteSource>(std::make_unique<FileSource>(std::move(file), info.st_size));
}

absl::StatusOr<FileHandle> CreateScratchFile() {
  std::error_code error;
  std::string name = std::filesystem::temp_directory_path(error) / "quantize-XXXXXX";
  if (error) return InvalidArgument("there is no folder for temporary files (%s); set TMPDIR", error.message());
  const int descriptor = mkostemp(name.data(), O_CLOEXEC);
  if (descriptor < 0) return SystemError("create a temporary file (set TMPDIR)");
  unlink(name.c_str());
  FileHandle file(fdopen(descriptor, "w+b"), std::fclose);
  if (file == nullptr) return SystemError("open a temporary file");
  return file;
}

std::unique_ptr<ByteSource> SourceOfBytes(absl::string_view bytes) { return std::make_unique<MemorySource>(bytes); }

absl::Status SystemError(absl::string_view action) {
  const int code = errno;
  return {code == ENOENT ? absl::StatusCode::kNotFound : absl::StatusCode::kFailedPrecondition,
          absl::StrCat("cannot ", action, ": ", std::generic_category().message(code))};
}

}  // namespace quantize
