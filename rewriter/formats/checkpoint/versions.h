#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "rewriter/formats/checkpoint.h"

namespace quantize {

namespace schema {
class VersionDef;
}

// Fails if the writer ruled out readers of version 1, which is the latest of both formats.
absl::Status CheckCheckpointVersion(const schema::VersionDef& version);

// V2: PREFIX.index and PREFIX.data-K-of-N.
absl::StatusOr<std::unique_ptr<Checkpoint>> OpenBundle(const std::filesystem::path& prefix);
absl::StatusOr<FileSet> SerializeBundle(const std::string& name, const std::map<std::string, Tensor>& tensors);

// V1: PREFIX itself, or PREFIX-K-of-N.
absl::StatusOr<std::unique_ptr<Checkpoint>> OpenV1Checkpoint(const std::filesystem::path& prefix);
// Empty if `prefix` is no V1 checkpoint.
std::vector<std::filesystem::path> V1Files(const std::filesystem::path& prefix);

inline std::filesystem::path IndexOf(const std::filesystem::path& prefix) { return prefix.string() + ".index"; }

// The name of a shard's file without its "-00001-of-00002"; any other name as it is.
absl::string_view WithoutShardSuffix(absl::string_view name);

}  // namespace quantize
