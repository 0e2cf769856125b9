#pragma once

#include <string>
#include <vector>

#include "rewriter/graph/status.h"

namespace quantize::cli {

struct ConfigEntry {
  std::string full_key() const { return section.empty() ? key : section + "." + key; }

  // Empty above the sections.
  std::string section;
  std::string key;
  // As they would be typed after the flag.
  std::vector<std::string> words;
};

// Takes TOML with one level of sections. CLI11's own reader cuts a string at a '#', and wants a list on one line.
absl::StatusOr<std::vector<ConfigEntry>> ParseConfig(absl::string_view text);

}  // namespace quantize::cli
