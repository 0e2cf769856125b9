#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "passes/samples/range.h"
#include "rewriter/graph/status.h"

namespace quantize {

// The values that a tensor of the float graph is expected to take.
struct ActivationRange {
  Range whole;
  // Along the last axis, if known. A channel that spans less than the whole may be scaled up to fill it.
  std::vector<Range> channels;

  bool operator==(const ActivationRange&) const = default;
};

// By the name of a site's value.
using ActivationRanges = std::map<std::string, ActivationRange>;

// JSON, as docs/command.md describes it.
std::string SerializeRanges(const ActivationRanges& ranges);
absl::StatusOr<ActivationRanges> ParseRanges(absl::string_view text);
absl::StatusOr<ActivationRanges> ReadRanges(const std::filesystem::path& path);

}  // namespace quantize
