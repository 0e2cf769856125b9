#include "cli/config_file.h"

#include <toml++/toml.h>

#include "rewriter/formats/mistaken_files.h"

namespace quantize::cli {
namespace {

absl::StatusOr<std::string> WordOf(const toml::node& value) {
  if (const auto* text = value.as_string()) return text->get();
  if (const auto* truth = value.as_boolean()) return truth->get() ? "true" : "false";
  if (const auto* whole = value.as_integer()) return absl::StrCat(whole->get());
  if (const auto* real = value.as_floating_point()) return absl::StrFormat("%.15g", real->get());
  return InvalidArgument("line %d: a flag takes a string, a number, true or false, or a list of these",
                         value.source().begin.line);
}

absl::Status AddEntry(const std::string& section, const toml::key& key, const toml::node& value,
                      std::vector<ConfigEntry>& entries) {
  ConfigEntry& entry = entries.emplace_back(ConfigEntry{section, std::string(key.str())});
  const toml::array* list = value.as_array();
  for (size_t i = 0; i < (list != nullptr ? list->size() : 1); ++i) {
    ASSIGN_OR_RETURN(entry.words.emplace_back(), WordOf(list != nullptr ? (*list)[i] : value));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<ConfigEntry>> EntriesOf(const toml::table& file) {
  std::vector<ConfigEntry> entries;
  for (const auto& [key, value] : file) {
    if (!value.is_table()) {
      RETURN_IF_ERROR(AddEntry("", key, value, entries));
      continue;
    }
    for (const auto& [inner_key, inner_value] : *value.as_table()) {
      RETURN_IF_ERROR(AddEntry(std::string(key.str()), inner_key, inner_value, entries));
    }
  }
  return entries;
}

}  // namespace

absl::StatusOr<std::vector<ConfigEntry>> ParseConfig(absl::string_view text) {
  if (!text.empty()) RETURN_IF_ERROR(RefuseMistakenFile(text));
  try {
    return EntriesOf(toml::parse(std::string(text)));
  } catch (const toml::parse_error& error) {
    return InvalidArgument("line %d: %s; in TOML, text stands in quotes, and in single ones if it has backslashes",
                           error.source().begin.line, error.what());
  }
}

}  // namespace quantize::cli
