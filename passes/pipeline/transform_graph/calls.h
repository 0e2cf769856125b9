#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "rewriter/graph/status.h"

namespace quantize::transform_graph {

// `name(key=value, key="value")`. The readers fail on a key that is repeated, or that is missing and has no fallback.
struct TransformCall {
  std::vector<std::string> All(absl::string_view key) const;
  bool Has(absl::string_view key) const { return !All(key).empty(); }

  absl::StatusOr<std::string> Text(absl::string_view key, std::optional<std::string> fallback = {}) const;
  absl::StatusOr<bool> Flag(absl::string_view key, bool fallback) const;
  absl::StatusOr<int64_t> Integer(absl::string_view key, int64_t fallback) const;
  absl::StatusOr<float> Real(absl::string_view key, std::optional<float> fallback = {}) const;

  std::string name;
  std::vector<std::pair<std::string, std::string>> arguments;
};

absl::StatusOr<std::vector<TransformCall>> ParseCalls(absl::string_view text);

}  // namespace quantize::transform_graph
