#include "passes/inference/towers.h"

#include <set>
#include <tuple>

#include "passes/inference/data_flow.h"

namespace quantize::inference {
namespace {

// A Split of an input along its first axis.
bool SharesOutBatch(const Node& node) {
  const Tensor* axis = node.input(0).constant();
  return node.Is("Split") && node.num_inputs() == 2 && axis != nullptr && axis->ToInts() == Ints{0} &&
         IsPlaceholder(*SkipIdentities(node.input(1)).node);
}

// What an output is computed from.
struct Tower {
  Tower(const Graph& graph, Value output, const NodeSet& pipeline) {
    for (const Node* node : AncestorsInOrder(graph, {output.node}, SharesOutBatch)) {
      if (IsVariable(*node)) variables.insert(node->id());
      for (const Value input : node->inputs()) {
        if (SharesOutBatch(*input.node)) shares.push_back(input);
        if (SharesOutBatch(*input.node) || (IsPlaceholder(*input.node) && !SharesOutBatch(*node))) {
          sources.emplace(input.node->id(), input.port);
        }
        reads_pipeline |= pipeline[*input.node];
      }
    }
  }

  // It has the same weights as `other` and none of its data, or it only gathers the results of several shares.
  bool GivesWayTo(const Tower& other) const {
    if (variables != other.variables || other.sources.empty()) return false;
    const auto is_shared = [&](const auto& source) { return sources.contains(source); };
    if (std::all_of(other.sources.begin(), other.sources.end(), is_shared))
      return !other.shares.empty() && sources.size() > other.sources.size();
    return std::none_of(other.sources.begin(), other.sources.end(), is_shared) &&
           std::tie(other.reads_pipeline, other.sources) < std::tie(reads_pipeline, sources);
  }

  // Node ids and ports.
  std::set<std::pair<int, int>> sources;
  std::set<int> variables;
  std::vector<Value> shares;
  bool reads_pipeline = false;
};

void GiveWholeBatch(Graph& graph, Value share) {
  const Value batch = share.node->input(1);
  const Node& input = *SkipIdentities(batch).node;
  // The copy may spell out the size of its share in its constants.
  if (share.shape().has_rank()) graph.SetAttr(input, "shape", share.shape());
  graph.ReplaceUses(share, batch);
}

}  // namespace

void KeepOneTower(Graph& graph, const NodeSet& pipeline, std::vector<Value>& outputs) {
  constexpr size_t kMostCompared = 64;
  if (outputs.size() > kMostCompared) return;
  std::vector<Tower> towers;
  for (const Value output : outputs) towers.emplace_back(graph, output, pipeline);
  std::vector<Value> kept;
  std::vector<Value> shares;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (std::any_of(towers.begin(), towers.end(), [&](const Tower& other) { return towers[i].GivesWayTo(other); }))
      continue;
    kept.push_back(outputs[i]);
    shares.append_range(towers[i].shares);
  }
  const bool reads_one_share = std::all_of(shares.begin(), shares.end(), [](Value share) { return share.port == 0; });
  if (kept.size() < outputs.size() && reads_one_share) {
    for (const Value share : shares) GiveWholeBatch(graph, share);
  }
  outputs = std::move(kept);
}

}  // namespace quantize::inference
