#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "passes/quantize/target.h"

namespace quantize {

// A reader of untrusted bytes.
struct FuzzTarget {
  absl::string_view name;
  // Returns why the bytes were refused. Aborts if what was read breaks a promise, such as surviving a round trip.
  absl::Status (*run)(absl::string_view bytes);
  // Valid inputs, made from the files of the repository.
  std::vector<std::string> (*seeds)();
  // Whether inputs are serialized graphs, which MutateGraph() can change node by node.
  bool takes_graphs = false;
};

std::span<const FuzzTarget> FuzzTargets();
// Null if there is none of that name.
const FuzzTarget* FindFuzzTarget(absl::string_view name);

// Runs a target. Running out of memory counts as a refusal, as it does in the command.
absl::Status RunFuzzTarget(const FuzzTarget& target, absl::string_view bytes);

// In a checkpoint input, separates the data shard and each key and value of the table.
inline constexpr absl::string_view kFieldSeparator = "<|>";

// The files below a folder of the repository whose names end so, in order.
std::vector<std::filesystem::path> RepositoryFiles(absl::string_view folder, absl::string_view suffix);

std::vector<std::string> CheckpointSeeds();
std::vector<std::string> TensorSeeds();
std::vector<std::string> ArraySeeds();
std::vector<std::string> PipelineSeeds();
std::vector<std::string> GraphSeeds();
std::vector<std::string> ConvertedSeeds(Target target);

}  // namespace quantize
