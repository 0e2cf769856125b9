#pragma once

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "passes/quantize/placement.h"

namespace quantize {

// Which channels of which tensors must be scaled together for the graph to compute the same. A strand starts at an
// output channel of a layer, or where a float tensor is quantized; runs through ops for which f(s * x) = s * f(x); and
// ends in the weights of other layers. A strand that reaches anything else is fixed.
class ChannelLinks {
 public:
  // With `ends_in_float`, a strand may also end at once, where a layer's result is left unrounded: a float factor can
  // take the scale off there.
  ChannelLinks(const Graph& graph, const Placement& placement, bool ends_in_float);

  // The strand of each element of the last axis; empty if the value has none. For a site that is quantized from
  // float, these are the strands of the quantized value.
  const std::vector<int>& StrandsOf(Value value) const;
  int strand_count() const { return static_cast<int>(parents_.size()); }
  bool is_fixed(int strand) const { return fixed_[strand]; }

  bool EndsInFloat(Value value) const { return float_ends_.contains(value); }

 private:
  std::vector<int> Start(int64_t channels);
  int Root(int strand);
  void Fix(const std::vector<int>& strands);
  // The strands of the node's result, or nothing if it does not commute with a scale.
  std::vector<int> PassThrough(const Node& node, const std::vector<std::vector<int>>& inputs);
  std::vector<int> Join(const std::vector<std::vector<int>>& inputs);
  // Layers that read the same weights, as the steps of an unrolled loop do, are scaled alike so that they still can.
  void TieToTwins(const Layer& layer, const std::vector<int>& input, const std::vector<int>& output);

  absl::flat_hash_map<Value, std::vector<int>> strands_;
  absl::flat_hash_set<Value> float_ends_;
  // By shared weights, the strands into and out of the first layer that reads them.
  absl::flat_hash_map<Value, std::pair<std::vector<int>, std::vector<int>>> first_readers_;
  std::vector<int> parents_;
  std::vector<bool> fixed_;
};

}  // namespace quantize
