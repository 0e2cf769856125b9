#include "rewriter/formats/checkpoint.h"

#include "absl/strings/escaping.h"
#include "rewriter/formats/checkpoint/slice.h"
#include "rewriter/formats/checkpoint/versions.h"
#include "rewriter/formats/files.h"

namespace quantize {

absl::StatusOr<std::unique_ptr<Checkpoint>> Checkpoint::Open(const std::filesystem::path& prefix) {
  std::error_code error;
  const bool is_v1 = !std::filesystem::exists(IndexOf(prefix), error) && !V1Files(prefix).empty();
  return is_v1 ? OpenV1Checkpoint(prefix) : OpenBundle(prefix);
}

absl::StatusOr<Tensor> Checkpoint::Read(const std::string& key, absl::string_view slice) const {
  if (!Contains(key)) return absl::NotFoundError(absl::StrFormat("%s has no tensor '%s'", prefix_.string(), key));
  const std::string place = absl::StrFormat("%s: tensor '%s'", prefix_.string(), key);
  ASSIGN_OR_RETURN(const Tensor whole, At(place, ReadWhole(key)));
  ASSIGN_OR_RETURN(const Slice box, At(place, ParseSlice(slice, whole.dims())));
  return CutSlice(whole, box);
}

absl::StatusOr<FileSet> SerializeCheckpoint(const std::string& name, const std::map<std::string, Tensor>& tensors) {
  ASSIGN_OR_RETURN(FileSet files, SerializeBundle(name, tensors));
  // A relative name lets the folder be moved.
  const std::string quoted = absl::CEscape(name);
  files["checkpoint"] =
      absl::StrFormat("model_checkpoint_path: \"%s\"\nall_model_checkpoint_paths: \"%s\"\n", quoted, quoted);
  return files;
}

absl::Status WriteCheckpoint(const std::filesystem::path& prefix, const std::map<std::string, Tensor>& tensors) {
  ASSIGN_OR_RETURN(const FileSet serialized, SerializeCheckpoint(prefix.filename(), tensors));
  std::vector<FileContent> files;
  for (const auto& [name, bytes] : serialized) files.push_back({prefix.parent_path() / name, bytes});
  return WriteFiles(files);
}

}  // namespace quantize
