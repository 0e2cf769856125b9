#include "passes/quantize/narrow_ranges.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"

namespace quantize {
namespace {

constexpr int kProbes = 1024;

// How many leading values stay within `tolerance` of each other.
template <class Iterator>
int FlatRun(Iterator first, Iterator last, float tolerance) {
  Range seen{*first, *first};
  const Iterator end = std::find_if(first, last, [&](float value) {
    seen = seen.Union({value, value});
    return !(seen.max - seen.min <= tolerance);
  });
  return static_cast<int>(end - first);
}

absl::StatusOr<Range> VisibleRange(const Computation& table, Range input, Range output) {
  std::vector<float> arguments;
  for (int i = 0; i < kProbes; ++i)
    arguments.push_back(input.min + (input.max - input.min) * static_cast<float>(i) / (kProbes - 1));
  ASSIGN_OR_RETURN(const std::vector<float> results, EvaluateTable(table, arguments));
  const float quarter_step = (output.max - output.min) / 255 / 4;
  const int first = std::max(FlatRun(results.begin(), results.end(), quarter_step) - 1, 0);
  const int last = kProbes - std::max(FlatRun(results.rbegin(), results.rend(), quarter_step), 1);
  return first < last ? Range{arguments[first], arguments[last]} : input;
}

}  // namespace

absl::StatusOr<bool> NarrowToVisible(const Placement& placement, ActivationRanges& ranges) {
  bool changed = false;
  absl::flat_hash_map<Value, std::vector<const Site*>> tables_on;
  for (const Site& site : placement.sites) {
    if (site.producer.kind == Computation::Kind::kTable && ranges.contains(site.value.name())) {
      tables_on[site.producer.operands[0]].push_back(&site);
    }
  }
  for (const Site& site : placement.sites) {
    const auto range = ranges.find(site.value.name());
    if (range == ranges.end() || !tables_on.contains(site.value) || site.value.is_graph_output()) continue;
    absl::flat_hash_set<const Node*> table_nodes;
    Range visible;
    for (const Site* table : tables_on[site.value]) {
      table_nodes.insert(table->producer.nodes.begin(), table->producer.nodes.end());
      ASSIGN_OR_RETURN(const Range seen,
                       VisibleRange(table->producer, range->second.whole, ranges[table->value.name()].whole));
      visible = visible.Union(seen);
    }
    const std::vector<const Node*> readers = site.value.readers();
    if (std::all_of(readers.begin(), readers.end(), [&](const Node* reader) { return table_nodes.contains(reader); })) {
      changed |= std::exchange(range->second.whole, visible) != visible;
    }
  }
  return changed;
}

}  // namespace quantize
