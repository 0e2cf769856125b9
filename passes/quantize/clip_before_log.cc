#include "passes/quantize/clip_before_log.h"

namespace quantize {

bool ClipBeforeLog(const Graph& graph, const Placement& placement, ActivationRanges& ranges) {
  constexpr float kShare = 1.0f / 8;

  NodeMap<const Site*> site_at(graph);
  for (const Site& site : placement.sites) site_at[*site.value.node] = site.is_from_float() ? nullptr : &site;
  bool changed = false;
  for (const Node* node :
       AncestorsInOrder(graph, Logarithms(graph), [&](const Node& node) { return site_at[node] != nullptr; })) {
    const Site* site = site_at[*node];
    if (site == nullptr || site->producer.kind != Computation::Kind::kLayer || !site->integer_uses.empty()) continue;
    const auto range = ranges.find(site->value.name());
    if (range == ranges.end()) continue;
    range->second = {{range->second.whole.min * kShare, range->second.whole.max * kShare}};
    changed = true;
  }
  return changed;
}

}  // namespace quantize
