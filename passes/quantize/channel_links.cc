#include "passes/quantize/channel_links.h"

#include <algorithm>
#include <numeric>

#include "rewriter/graph/traversal.h"
#include "rewriter/ops/ops.h"

namespace quantize {
namespace {

int64_t ChannelsOf(Value value) { return value.shape().rank() > 1 ? value.shape().dim(-1) : kUnknownDim; }

bool NamesLastAxis(Value axes, int rank) {
  if (axes.constant() == nullptr) return true;
  const Ints listed = axes.constant()->ToInts();
  return std::any_of(listed.begin(), listed.end(), [rank](int64_t axis) { return axis == -1 || axis == rank - 1; });
}

// Each channel of the result depends on the same channel of input 0 alone, in proportion.
bool KeepsChannels(const Node& node) {
  if (ChannelsOf(node.output()) != ChannelsOf(node.input(0)) || node.attr<std::string>("data_format") == "NCHW")
    return false;
  if (node.IsAnyOf({"Mean", "Max", "Sum"})) return !NamesLastAxis(node.input(1), node.input(0).shape().rank());
  // Relu6 counts: a channel is only scaled up as far as its expected range stays below 6.
  return node.IsAnyOf({"Identity", "Relu", "Relu6", "LeakyRelu", "Neg", "MaxPool", "AvgPool", "Pad", "MirrorPad",
                       "ResizeBilinear", "ResizeNearestNeighbor", "Slice"});
}

absl::flat_hash_set<Value> UnroundedResults(const Graph& graph, const Placement& placement) {
  absl::flat_hash_set<Value> results;
  for (const Layer& layer : placement.layers) {
    if (layer.output_channels() > 1) results.insert(layer.output());
  }
  for (const Site& site : placement.sites) results.erase(site.producer.core);
  for (const Node* node : graph.nodes()) {
    if (IsActivationQuantizer(*node)) results.erase(Describe(node->input(0)).core);
  }
  return results;
}

}  // namespace

ChannelLinks::ChannelLinks(const Graph& graph, const Placement& placement, bool ends_in_float) {
  if (ends_in_float) float_ends_ = UnroundedResults(graph, placement);
  NodeMap<const Layer*> layer_of(graph);
  NodeSet is_bias(graph);
  for (const Layer& layer : placement.layers) {
    if (layer.weights.quantizer != nullptr) continue;
    layer_of[*layer.node] = &layer;
    if (layer.bias_add != nullptr) is_bias[*layer.bias_add] = true;
  }
  absl::flat_hash_map<Value, const Site*> from_float;
  for (const Site& site : placement.sites) {
    if (site.is_from_float()) from_float[site.value] = &site;
  }
  const auto strands_into = [&](const Node& node, int index) {
    const auto site = from_float.find(node.input(index));
    const bool reads_exact =
        site != from_float.end() &&
        std::count(site->second->integer_uses.begin(), site->second->integer_uses.end(), Use{&node, index}) == 0;
    return reads_exact || EndsInFloat(node.input(index)) ? std::vector<int>() : StrandsOf(node.input(index));
  };

  for (const Node* node : TopologicalOrder(graph)) {
    std::vector<std::vector<int>> inputs;
    for (int i = 0; i < node->num_inputs(); ++i) inputs.push_back(strands_into(*node, i));
    std::vector<int> result;
    if (const Layer* layer = layer_of[*node]) {
      result = Start(layer->output_channels());
      if (layer->weights.is_shared) TieToTwins(*layer, inputs[0], result);
    } else if (is_bias[*node]) {
      result = inputs[0];
    } else if (TraitsOf(*node).role != QuantRole::kShapeOnly) {
      if (!from_float.contains(node->output())) result = PassThrough(*node, inputs);
      if (result.empty()) std::for_each(inputs.begin(), inputs.end(), [&](const auto& strands) { Fix(strands); });
    }
    if (from_float.contains(node->output())) {
      if (ChannelsOf(node->output()) > 1) result = Start(ChannelsOf(node->output()));
    } else if (node->is_graph_output() && !EndsInFloat(node->output())) {
      Fix(result);
    }
    if (!result.empty()) strands_[node->output()] = std::move(result);
  }
  // A loop's back edges were visited before their producers.
  for (const Node* node : graph.nodes()) {
    if (node->Is("Merge"))
      std::for_each(node->inputs().begin(), node->inputs().end(), [&](Value x) { Fix(StrandsOf(x)); });
  }
  for (auto& [value, strands] : strands_) {
    for (int& strand : strands) strand = Root(strand);
  }
}

const std::vector<int>& ChannelLinks::StrandsOf(Value value) const {
  static const std::vector<int>& none = *new std::vector<int>;
  const auto found = strands_.find(value);
  return found == strands_.end() ? none : found->second;
}

std::vector<int> ChannelLinks::Start(int64_t channels) {
  std::vector<int> strands(channels);
  std::iota(strands.begin(), strands.end(), strand_count());
  parents_.append_range(strands);
  fixed_.resize(parents_.size());
  return strands;
}

int ChannelLinks::Root(int strand) {
  while (parents_[strand] != strand) strand = parents_[strand] = parents_[parents_[strand]];
  return strand;
}

void ChannelLinks::Fix(const std::vector<int>& strands) {
  for (const int strand : strands) fixed_[Root(strand)] = true;
}

std::vector<int> ChannelLinks::Join(const std::vector<std::vector<int>>& inputs) {
  const auto differs = [&](const std::vector<int>& strands) { return strands.size() != inputs[0].size(); };
  if (std::any_of(inputs.begin(), inputs.end(), differs)) return {};
  for (const std::vector<int>& strands : inputs) {
    for (size_t channel = 0; channel < strands.size(); ++channel) {
      const int kept = Root(inputs[0][channel]), merged = Root(strands[channel]);
      parents_[merged] = kept;
      fixed_[kept] = fixed_[kept] || fixed_[merged];
    }
  }
  return inputs[0];
}

void ChannelLinks::TieToTwins(const Layer& layer, const std::vector<int>& input, const std::vector<int>& output) {
  const auto& [first_input, first_output] =
      first_readers_.try_emplace(layer.node->input(1), input, output).first->second;
  for (const auto& pair : {std::vector{first_input, input}, std::vector{first_output, output}}) {
    if (Join(pair).empty()) std::for_each(pair.begin(), pair.end(), [&](const auto& strands) { Fix(strands); });
  }
}

std::vector<int> ChannelLinks::PassThrough(const Node& node, const std::vector<std::vector<int>>& inputs) {
  const int64_t channels = ChannelsOf(node.output());
  if (channels <= 0 || inputs.empty()) return {};
  if (KeepsChannels(node)) return inputs[0];
  if (node.IsAnyOf({"Add", "AddV2", "AddN", "Sub", "Maximum", "Minimum"})) return Join(inputs);
  if (node.Is("Mul")) {
    // The scale rides on one factor; the other, typically a gate, stays as it is.
    const auto is_free = [&](int strand) { return !fixed_[Root(strand)]; };
    const int carrier = std::any_of(inputs[0].begin(), inputs[0].end(), is_free) ? 0 : 1;
    Fix(inputs[1 - carrier]);
    return static_cast<int64_t>(inputs[carrier].size()) == channels ? inputs[carrier] : std::vector<int>();
  }
  std::vector<int> result;
  if (node.IsAnyOf({"Reshape", "Squeeze", "ExpandDims"})) {
    if (inputs[0].empty() || channels % static_cast<int64_t>(inputs[0].size()) != 0) return {};
    while (static_cast<int64_t>(result.size()) < channels) result.append_range(inputs[0]);
  } else if (node.Is("ConcatV2") && node.inputs().back().constant() != nullptr) {
    if (!NamesLastAxis(node.inputs().back(), node.output().shape().rank()))
      return Join({inputs.begin(), inputs.end() - 1});
    for (int i = 0; i + 1 < node.num_inputs(); ++i) {
      const std::vector<int> part =
          inputs[i].empty() ? Start(std::max<int64_t>(ChannelsOf(node.input(i)), 0)) : inputs[i];
      if (inputs[i].empty()) Fix(part);
      result.append_range(part);
    }
    if (static_cast<int64_t>(result.size()) != channels) return {};
  }
  return result;
}

}  // namespace quantize
