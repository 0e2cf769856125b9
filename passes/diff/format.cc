#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "passes/diff.h"

namespace quantize {
namespace {

constexpr size_t kMostColumns = 400;
constexpr size_t kMostLinesOfAChange = 40;

// Names come from files, and must not steer a terminal.
void AppendLine(absl::string_view line, bool color, std::string& text) {
  const char* code = line[0] == '-' ? "31" : line[0] == '+' ? "32" : line[0] == '@' ? "36" : nullptr;
  const bool is_colored = color && code != nullptr;
  if (is_colored) absl::StrAppend(&text, "\x1b[", code, "m");
  for (const char c : line.substr(0, kMostColumns)) text += absl::ascii_iscntrl(c) ? '?' : c;
  absl::StrAppend(&text, line.size() > kMostColumns ? "..." : "", is_colored ? "\x1b[0m" : "", "\n");
}

std::string CountChanges(const GraphDiff& diff) {
  constexpr std::array kWords = {" changed", " added", " removed", " renamed"};
  std::array<int, kWords.size()> counts = {};
  for (const Change& change : diff.changes) ++counts[static_cast<int>(change.kind)];
  std::vector<std::string> parts;
  for (size_t kind = 0; kind < counts.size(); ++kind) {
    if (counts[kind] > 0) parts.push_back(absl::StrCat(counts[kind], kWords[kind]));
  }
  return absl::StrCat(absl::StrJoin(parts, ", "), ", ", diff.unchanged_nodes, " the same\n");
}

}  // namespace

std::string FormatDiff(const GraphDiff& diff, const DiffStyle& style) {
  if (diff.empty()) return "";
  std::string text;
  AppendLine("--- " + style.before_label, style.color, text);
  AppendLine("+++ " + style.after_label, style.color, text);
  const size_t shown = std::min(diff.changes.size(), style.most_changes);
  for (size_t i = 0; i < shown; ++i) {
    const Change& change = diff.changes[i];
    if (i == 0 || change.function != diff.changes[i - 1].function) {
      AppendLine(change.function.empty() ? "@@ graph @@" : "@@ function " + change.function + " @@", style.color, text);
    }
    const size_t lines = std::min(change.lines.size(), std::max(kMostLinesOfAChange, style.most_changes));
    for (size_t k = 0; k < lines; ++k) AppendLine(change.lines[k], style.color, text);
    if (lines < change.lines.size())
      absl::StrAppend(&text, "     ... and ", change.lines.size() - lines, " more lines\n");
  }
  if (shown < diff.changes.size()) absl::StrAppend(&text, "... and ", diff.changes.size() - shown, " more\n");
  return text + CountChanges(diff);
}

}  // namespace quantize
