#include "rewriter/graph/suggestions.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"

namespace quantize {
namespace {

constexpr size_t kMostSuggestions = 3;
constexpr int kMostEdits = 3;
// Only the end of a longer name is looked at, which bounds the work for each candidate.
constexpr size_t kMostLetters = 128;

// The fewest edits that make `pattern` a part of `text`. Swapping two neighbours is one edit; * and ? are wildcards.
int EditsToOccurIn(absl::string_view pattern, absl::string_view text) {
  std::vector<int> older(text.size() + 1);
  std::vector<int> old = older;
  std::vector<int> row = older;
  for (size_t i = 0; i < pattern.size(); ++i) {
    older.swap(old);
    old.swap(row);
    const int step = pattern[i] == '*' ? 0 : 1;
    row[0] = old[0] + step;
    for (size_t j = 0; j < text.size(); ++j) {
      const int change = pattern[i] == text[j] || pattern[i] == '?' ? 0 : step;
      row[j + 1] = std::min({old[j] + change, old[j + 1] + step, row[j] + step});
      if (i > 0 && j > 0 && pattern[i] == text[j - 1] && pattern[i - 1] == text[j]) {
        row[j + 1] = std::min(row[j + 1], older[j - 1] + 1);
      }
    }
  }
  return *std::min_element(row.begin(), row.end());
}

// Of those that take the fewest edits, the shortest.
std::vector<std::string> NearestNames(absl::string_view name, const std::vector<std::string>& candidates) {
  const std::string pattern = absl::AsciiStrToLower(name.substr(name.size() - std::min(name.size(), kMostLetters)));
  const int letters = static_cast<int>(pattern.size() - std::count(pattern.begin(), pattern.end(), '*'));
  std::set<std::tuple<int, size_t, absl::string_view>> ranked;
  for (const std::string& candidate : candidates) {
    // One or two letters occur in nearly every long name.
    if (letters < 3 && candidate.size() > 2 * pattern.size() + 1) continue;
    const int edits = EditsToOccurIn(pattern, absl::AsciiStrToLower(candidate));
    if (letters > 0 && edits <= std::min(kMostEdits, letters / 3)) ranked.emplace(edits, candidate.size(), candidate);
  }
  std::vector<std::string> nearest;
  for (const auto& [edits, length, candidate] : ranked) {
    if (nearest.size() == kMostSuggestions || edits > std::get<int>(*ranked.begin())) break;
    nearest.emplace_back(candidate);
  }
  return nearest;
}

}  // namespace

std::string DidYouMean(absl::string_view name, const std::vector<std::string>& candidates,
                       absl::string_view otherwise) {
  std::vector<std::string> nearest = NearestNames(name, candidates);
  if (const size_t slash = name.rfind('/'); nearest.empty() && slash != absl::string_view::npos) {
    nearest = NearestNames(name.substr(slash + 1), candidates);
  }
  if (nearest.empty()) return std::string(otherwise);
  return absl::StrCat("did you mean '", absl::StrJoin(nearest, "' or '"), "'?");
}

std::vector<std::string> NodeNames(const Graph& graph) {
  std::vector<std::string> names;
  for (const Node* node : graph.nodes()) names.push_back(node->name());
  return names;
}

}  // namespace quantize
