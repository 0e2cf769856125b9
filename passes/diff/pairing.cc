#include "passes/diff/pairing.h"

#include <algorithm>
#include <ranges>

#include "absl/container/flat_hash_map.h"
#include "absl/hash/hash.h"
#include "rewriter/graph/loop_ops.h"
#include "rewriter/graph/printer.h"
#include "rewriter/ops/default_attributes.h"

namespace quantize::diff {
namespace {

using Nodes = std::vector<const Node*>;

// What a node's fingerprint covers of it and of all that it depends on.
enum class Detail { kOpsAndEdges, kValuesToo };

size_t HashAttrs(const Node& node) {
  Attrs attrs = node.attrs();
  for (const DefaultAttr& implied : DefaultAttrsOf(node.op())) attrs.emplace(implied.name, implied.value);
  size_t hash = 0;
  for (const auto& [name, value] : attrs) {
    if (name.starts_with('_')) continue;
    const Tensor* tensor = std::get_if<Tensor>(&value);
    const bool has_bytes = tensor != nullptr && SizeOf(tensor->dtype()) > 0;
    hash = has_bytes ? absl::HashOf(hash, tensor->dims(), tensor->bytes()) : absl::HashOf(hash, ToString(value));
  }
  return hash;
}

// One of the two graphs.
struct Side {
  // A paired node counts by its pair, so that look-alikes differ by what they read. Back edges count for nothing.
  void Fingerprint(Detail detail, const NodeMap<size_t>& pair_numbers) {
    const auto of = [&](const Node& source) { return IsNextIteration(source) ? 0 : fingerprints[source]; };
    for (const Node* node : order) {
      size_t hash = pair_numbers[*node];
      if (hash == 0) {
        hash = absl::HashOf(node->op(), detail == Detail::kValuesToo ? HashAttrs(*node) : 0);
        for (const Value input : node->inputs()) hash = absl::HashOf(hash, of(*input.node), input.port);
        for (const Node* control : node->control_inputs()) hash += absl::HashOf(of(*control));
      }
      fingerprints[*node] = hash;
    }
  }

  absl::flat_hash_map<size_t, Nodes> UnpairedByFingerprint(const Nodes& nodes) const {
    absl::flat_hash_map<size_t, Nodes> groups;
    for (const Node* node : nodes) {
      if (counterpart[*node] == nullptr) groups[fingerprints[*node]].push_back(node);
    }
    return groups;
  }

  Nodes order;
  NodeMap<const Node*> counterpart;
  NodeMap<size_t> fingerprints;
};

class Matchmaker {
 public:
  Matchmaker(const Graph& before, const Graph& after)
      : graphs_{&before, &after}, before_(SideOf(before)), after_(SideOf(after)) {}

  // From the surest evidence to the weakest.
  Pairing Run(bool ignore_names) && {
    PairNames(ignore_names);
    if (std::ssize(pairs_) < std::min(graphs_[0]->size(), graphs_[1]->size())) {
      Fingerprint(Detail::kOpsAndEdges, /*with_pairs=*/false);
      FollowInputs(0, /*alike_only=*/true);
      for (const bool unique_only : {true, false}) {
        for (const Detail detail : {Detail::kValuesToo, Detail::kOpsAndEdges}) PairFingerprints(detail, unique_only);
        FollowInputs(0, /*alike_only=*/false);
      }
      PairNames(/*endpoints_only=*/false);
    }
    return {std::move(before_.counterpart), std::move(after_.counterpart)};
  }

 private:
  static Side SideOf(const Graph& graph) {
    return {CanonicalOrder(graph), NodeMap<const Node*>(graph), NodeMap<size_t>(graph)};
  }

  void Pair(const Node& a, const Node& b) {
    if (before_.counterpart[a] != nullptr || after_.counterpart[b] != nullptr) return;
    before_.counterpart[a] = &b;
    after_.counterpart[b] = &a;
    pairs_.emplace_back(&a, &b);
  }

  void PairNames(bool endpoints_only) {
    for (const Node* a : before_.order) {
      const Node* b = graphs_[1]->Find(a->name());
      if (b != nullptr && (!endpoints_only || (IsEndpoint(*a) && IsEndpoint(*b)))) Pair(*a, *b);
    }
  }

  void Fingerprint(Detail detail, bool with_pairs) {
    NodeMap<size_t> before_numbers(*graphs_[0]);
    NodeMap<size_t> after_numbers(*graphs_[1]);
    for (size_t i = 0; with_pairs && i < pairs_.size(); ++i) {
      before_numbers[*pairs_[i].first] = after_numbers[*pairs_[i].second] = i + 1;
    }
    before_.Fingerprint(detail, before_numbers);
    after_.Fingerprint(detail, after_numbers);
  }

  // Readers come first, so that look-alikes are told apart by who reads them. Constants alone say too little.
  void PairFingerprints(Detail detail, bool unique_only) {
    Fingerprint(detail, /*with_pairs=*/true);
    const auto before_groups = before_.UnpairedByFingerprint(before_.order);
    auto after_groups = after_.UnpairedByFingerprint(after_.order);
    for (const Node* a : std::views::reverse(before_.order)) {
      if (before_.counterpart[*a] != nullptr) continue;
      const bool is_leaf = a->inputs().empty() && a->control_inputs().empty();
      if (is_leaf && detail == Detail::kOpsAndEdges && !IsEndpoint(*a)) continue;
      const size_t fingerprint = before_.fingerprints[*a];
      Nodes& twins = after_groups[fingerprint];
      if (unique_only && (twins.size() > 1 || before_groups.at(fingerprint).size() > 1)) continue;
      while (!twins.empty() && after_.counterpart[*twins.back()] != nullptr) twins.pop_back();
      if (twins.empty()) continue;
      Pair(*a, *twins.back());
      FollowInputs(pairs_.size() - 1, /*alike_only=*/true);
    }
  }

  // Spreads from the pairs at `first` and beyond: to their inputs if those have one fingerprint, or else also to their
  // only readers, and wherever the ops agree.
  void FollowInputs(size_t first, bool alike_only) {
    const auto offer = [&](const Node& a, const Node& b) {
      if (alike_only ? before_.fingerprints[a] == after_.fingerprints[b] : a.op() == b.op()) Pair(a, b);
    };
    for (size_t i = first; i < pairs_.size(); ++i) {
      const auto [a, b] = pairs_[i];
      for (int k = 0; k < std::min(a->num_inputs(), b->num_inputs()); ++k) offer(*a->input(k).node, *b->input(k).node);
      if (a->control_inputs().size() == 1 && b->control_inputs().size() == 1) {
        offer(*a->control_inputs()[0], *b->control_inputs()[0]);
      }
      if (!alike_only && a->uses().size() == 1 && b->uses().size() == 1)
        offer(*a->uses()[0].reader, *b->uses()[0].reader);
    }
  }

  const Graph* graphs_[2];
  Side before_;
  Side after_;
  std::vector<std::pair<const Node*, const Node*>> pairs_;
};

}  // namespace

bool IsEndpoint(const Node& node) {
  return node.Is("Placeholder") || node.is_graph_output() || node.attrs().contains("_graph_output") ||
         (node.uses().empty() && node.control_outputs().empty());
}

std::vector<const Node*> CanonicalOrder(const Graph& graph) {
  Nodes by_name = graph.nodes();
  std::sort(by_name.begin(), by_name.end(), [](const Node* a, const Node* b) { return a->name() < b->name(); });
  std::stable_partition(by_name.begin(), by_name.end(), [](const Node* node) { return IsEndpoint(*node); });
  return AncestorsInOrder(graph, by_name);
}

Pairing PairNodes(const Graph& before, const Graph& after, bool ignore_names) {
  return Matchmaker(before, after).Run(ignore_names);
}

}  // namespace quantize::diff
