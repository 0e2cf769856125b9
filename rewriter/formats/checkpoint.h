#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "rewriter/graph/status.h"
#include "rewriter/graph/tensor.h"
#include "rewriter/graph/tensor_type.h"

namespace quantize {

// Named tensors that TensorFlow saved, in its V1 or V2 format. Tensors are read on demand, from any thread.
class Checkpoint {
 public:
  // `prefix` is what TensorFlow's Saver was given, such as "run/model.ckpt-100"; FindCheckpoint() finds it.
  static absl::StatusOr<std::unique_ptr<Checkpoint>> Open(const std::filesystem::path& prefix);
  virtual ~Checkpoint() = default;

  const std::filesystem::path& prefix() const { return prefix_; }
  // A partitioned variable is one entry, under its full name and shape.
  const std::map<std::string, TensorType>& entries() const { return entries_; }
  bool Contains(const std::string& key) const { return entries_.contains(key); }

  // `slice` is RestoreV2's shape and slice, such as "8 4 0,2:-" for the first two rows of an 8x4 tensor, or is empty.
  absl::StatusOr<Tensor> Read(const std::string& key, absl::string_view slice = "") const;

 protected:
  explicit Checkpoint(std::filesystem::path prefix) : prefix_(std::move(prefix)) {}
  virtual absl::StatusOr<Tensor> ReadWhole(const std::string& key) const = 0;

  std::map<std::string, TensorType> entries_;

 private:
  std::filesystem::path prefix_;
};

// The prefix of the checkpoint that belongs to the model at `model`, or nothing if there is none.
// `given` is the user's choice: a prefix, any file of a checkpoint, or a folder; it is an error if it leads to none.
// If it is empty, the checkpoint is looked for in the model's own folder and never outside it.
absl::StatusOr<std::optional<std::filesystem::path>> FindCheckpoint(const std::filesystem::path& model,
                                                                    const std::filesystem::path& given = {});

// The files that exist of the checkpoint at `prefix`, with its .meta file and the file "checkpoint".
std::vector<std::filesystem::path> FilesOfCheckpoint(const std::filesystem::path& prefix);

// The bytes of each file, by its name.
using FileSet = std::map<std::string, std::string>;

// A V2 checkpoint of one shard, and the file "checkpoint" that names it.
absl::StatusOr<FileSet> SerializeCheckpoint(const std::string& name, const std::map<std::string, Tensor>& tensors);
absl::Status WriteCheckpoint(const std::filesystem::path& prefix, const std::map<std::string, Tensor>& tensors);

}  // namespace quantize
