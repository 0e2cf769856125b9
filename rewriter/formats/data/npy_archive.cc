#include <zip.h>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "rewriter/formats/data/npy_array.h"
#include "rewriter/formats/files.h"
#include "rewriter/formats/npy.h"

namespace quantize {
namespace {

absl::Status DamagedZip() { return InvalidArgument("it is a truncated or damaged .npz file; copy or save it again"); }

absl::StatusOr<std::unique_ptr<ByteSource>> Unpack(zip_t* zip, int64_t index) {
  zip_stat_t stated;
  if (zip_stat_index(zip, index, 0, &stated) != 0) return DamagedZip();
  if (stated.size > limits::kUnpackedBytes) {
    return InvalidArgument("an array unpacks to %d bytes, beyond the limit of %d GiB; use fewer samples, or .npy files",
                           stated.size, limits::kUnpackedBytes >> 30);
  }
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> member(zip_fopen_index(zip, index, 0), zip_fclose);
  if (member == nullptr) return DamagedZip();
  ASSIGN_OR_RETURN(FileHandle file, CreateScratchFile());
  std::string buffer(1 << 16, '\0');
  uint64_t unpacked = 0;
  while (const zip_int64_t count = zip_fread(member.get(), buffer.data(), buffer.size())) {
    unpacked += count;
    if (count < 0 || unpacked > stated.size) return DamagedZip();
    if (std::fwrite(buffer.data(), count, 1, file.get()) != 1)
      return SystemError("unpack it into a temporary file (set TMPDIR)");
  }
  return SourceOfFile(std::move(file));
}

absl::StatusOr<NamedTensors> ReadArchive(const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(const NpyArchive archive, NpyArchive::Open(path));
  NamedTensors tensors;
  for (const std::string& name : archive.names()) {
    ASSIGN_OR_RETURN(const NpyArray array, archive.OpenArray(static_cast<int>(tensors.size())));
    ASSIGN_OR_RETURN(Tensor tensor, array.ReadAll());
    tensors.emplace_back(name, std::move(tensor));
  }
  return tensors;
}

absl::StatusOr<std::string> SerializeNpz(const NamedTensors& tensors) {
  // 1 January 1980, the earliest date that the format has, keeps the bytes the same from run to run.
  constexpr zip_uint16_t kDosDate = 0x21;
  const absl::Status failure = absl::InternalError("cannot pack the arrays; are their names distinct?");
  const std::unique_ptr<zip_source_t, void (*)(zip_source_t*)> buffer(zip_source_buffer_create(nullptr, 0, 0, nullptr),
                                                                      zip_source_free);
  std::unique_ptr<zip_t, void (*)(zip_t*)> zip(zip_open_from_source(buffer.get(), ZIP_TRUNCATE, nullptr), zip_discard);
  if (zip == nullptr) return failure;
  zip_source_keep(buffer.get());
  std::vector<std::string> members;
  members.reserve(tensors.size());
  for (const auto& [name, tensor] : tensors) {
    ASSIGN_OR_RETURN(members.emplace_back(), At(name, SerializeNpy(tensor)));
    zip_source_t* source = zip_source_buffer(zip.get(), members.back().data(), members.back().size(), 0);
    const zip_int64_t index = zip_file_add(zip.get(), (name + ".npy").c_str(), source, ZIP_FL_ENC_UTF_8);
    if (index < 0) {
      zip_source_free(source);
      return failure;
    }
    zip_set_file_compression(zip.get(), index, ZIP_CM_STORE, 0);
    zip_file_set_dostime(zip.get(), index, 0, kDosDate, 0);
  }
  if (zip_close(zip.get()) != 0) return failure;
  std::ignore = zip.release();
  zip_stat_t packed;
  if (zip_source_stat(buffer.get(), &packed) != 0 || zip_source_open(buffer.get()) != 0) return failure;
  std::string bytes(packed.size, '\0');
  if (zip_source_read(buffer.get(), bytes.data(), bytes.size()) != std::ssize(bytes)) return failure;
  return bytes;
}

}  // namespace

absl::StatusOr<NpyArchive> NpyArchive::Open(const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(const std::unique_ptr<ByteSource> file, OpenFile(path));
  NpyArchive archive;
  archive.path_ = path;
  if (file->Read(0, 2).value_or("") != "PK") {
    archive.names_ = {""};
    return archive;
  }
  zip_t* zip = zip_open(path.c_str(), ZIP_RDONLY, nullptr);
  if (zip == nullptr) return DamagedZip();
  archive.zip_ = std::shared_ptr<zip_t>(zip, zip_discard);
  for (int64_t i = 0; i < zip_get_num_entries(zip, 0); ++i) {
    absl::string_view name = absl::NullSafeStringView(zip_get_name(zip, i, 0));
    // The Finder adds such a twin of each file that it packs.
    if (!absl::ConsumeSuffix(&name, ".npy") || absl::StartsWith(name, "__MACOSX/")) continue;
    archive.names_.emplace_back(name);
    archive.members_.push_back(i);
  }
  if (archive.names_.empty()) return InvalidArgument("it is a zip file without arrays; unpack it and name the folder");
  return archive;
}

absl::StatusOr<NpyArray> NpyArchive::OpenArray(int index) const {
  ASSIGN_OR_RETURN(std::unique_ptr<ByteSource> source,
                   zip_ == nullptr ? OpenFile(path_) : Unpack(static_cast<zip_t*>(zip_.get()), members_[index]));
  absl::StatusOr<NpyArray> array = NpyArray::Open(std::move(source));
  return zip_ == nullptr ? std::move(array) : At("array '" + names_[index] + "'", std::move(array));
}

absl::StatusOr<Tensor> ParseNpy(absl::string_view bytes) {
  ASSIGN_OR_RETURN(const NpyArray array, NpyArray::Open(SourceOfBytes(bytes)));
  return array.ReadAll();
}

absl::StatusOr<Tensor> ReadNpy(const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(const NamedTensors tensors, ReadNpz(path));
  if (tensors.size() == 1) return tensors.front().second;
  return InvalidArgument("%s: it holds %d arrays; save the one that is meant with numpy.save", path.string(),
                         tensors.size());
}

absl::StatusOr<NamedTensors> ReadNpz(const std::filesystem::path& path) { return At(path.string(), ReadArchive(path)); }

absl::Status WriteNpy(const std::filesystem::path& path, const Tensor& tensor) {
  ASSIGN_OR_RETURN(const std::string bytes, At(path.string(), SerializeNpy(tensor)));
  return WriteFile(path, bytes);
}

absl::Status WriteNpz(const std::filesystem::path& path, const NamedTensors& tensors) {
  ASSIGN_OR_RETURN(const std::string bytes, At(path.string(), SerializeNpz(tensors)));
  return WriteFile(path, bytes);
}

}  // namespace quantize
