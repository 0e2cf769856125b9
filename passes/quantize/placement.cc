#include "passes/quantize/placement.h"

#include <algorithm>
#include <ranges>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "rewriter/graph/traversal.h"
#include "rewriter/ops/grid.h"
#include "rewriter/ops/ops.h"

namespace quantize {
namespace {

using Kind = Computation::Kind;

// Products that do a layer's work but have no integer recipe as they stand.
bool IsProduct(const Node& node) {
  return TraitsOf(node).role == QuantRole::kLayer ||
         node.IsAnyOf({"BatchMatMul", "BatchMatMulV2", "BatchMatMulV3", "Einsum", "Conv2DBackpropInput", "Conv3D",
                       "Conv3DBackpropInputV2", "BlockLSTM", "BlockLSTMV2", "LSTMBlockCell", "GRUBlockCell"});
}

std::vector<const Node*> LayerNodes(const Placement& placement) {
  std::vector<const Node*> nodes;
  for (const Layer& layer : placement.layers) nodes.push_back(layer.node);
  return nodes;
}

bool IsLogarithm(const Node* node) { return node->IsAnyOf({"Log", "Log1p"}); }

// A table reads rounded values, and a logarithm magnifies the error of small ones, unless it undoes an Exp as in Mish.
bool MagnifiesRounding(const Computation& computation) {
  return std::ranges::any_of(computation.nodes, IsLogarithm) &&
         !std::ranges::contains(computation.nodes, "Exp", &Node::op);
}

class Placer {
 public:
  Placer(const Graph& graph, const PlacementOptions& options)
      : graph_(graph),
        options_(options),
        target_(TraitsOf(options.target)),
        order_(TopologicalOrder(graph)),
        is_layer_(graph),
        is_integer_(graph) {}

  Placement Place() && {
    FindLayers();
    if (options_.rounds_interface) RoundInterface();
    FindIntegerResults();
    const NodeSet spared = target_.may_spare_result ? BeforeLogarithms() : NodeSet(graph_);
    for (const Layer& layer : placement_.layers) {
      is_integer_[*layer.node] = is_integer_[*layer.output().node] = true;
      pending_.push_back(layer.input());
      const bool may_give_float =
          spared[*layer.node] || (target_.dense_gives_float && layer.kind == Layer::Kind::kDense);
      if (target_.rounds_every_result && !may_give_float) RoundResult(layer);
    }
    while (!pending_.empty()) {
      const Value value = pending_.back();
      pending_.pop_back();
      Require(value);
    }
    ListSites();
    ShareGrids();
    ListFloatOps();
    return std::move(placement_);
  }

 private:
  const std::string* KeptFloat(const Node& node) const {
    const auto kept = options_.keep_float.find(node.name());
    return kept == options_.keep_float.end() ? nullptr : &kept->second;
  }

  void FindLayers() {
    for (const Node* node : order_) {
      if (KeptFloat(*node) == nullptr && MatchEmbedding(*node)) placement_.embeddings.push_back(node);
      if (!IsProduct(*node) || node->output().dtype() != DType::kFloat || IsIntegerLayer(*node)) continue;
      const absl::StatusOr<Layer> layer = MatchLayer(*node);
      if (!layer.ok()) {
        placement_.float_layers.push_back({node, std::string(layer.status().message())});
      } else if (const std::string* reason = KeptFloat(*node); reason != nullptr && !layer->weights.quantizer) {
        placement_.float_layers.push_back({node, *reason});
      } else {
        placement_.layers.push_back(*layer);
        is_layer_[*node] = true;
        quantizable_.insert(layer->input());
      }
    }
  }

  // Up to the nearest layers. A logarithm of probabilities magnifies nothing.
  NodeSet BeforeLogarithms() const {
    NodeSet found(graph_);
    const auto ends = [&](const Node& node) { return is_layer_[node] || node.IsAnyOf({"Softmax", "Sigmoid"}); };
    for (const Node* node : AncestorsInOrder(graph_, Logarithms(graph_), ends)) found[*node] = true;
    return found;
  }

  void RoundInterface() {
    std::vector<Value> values = graph_.output_values();
    for (const Node* input : graph_.inputs()) {
      if (InputQuantizer(input->output()) == nullptr) values.push_back(input->output());
    }
    for (const Value value : values) {
      if (value.dtype() != DType::kFloat || value.constant() != nullptr) continue;
      interface_.insert(value);
      quantizable_.insert(value);
      pending_.push_back(value);
    }
  }

  bool HasIntegerForm(const Computation& computation) const {
    if (computation.kind == Kind::kLayer) return is_layer_[*computation.nodes.front()];
    const auto is_kept = [&](const Node* node) { return KeptFloat(*node) != nullptr; };
    const auto is_quantizable = [&](Value operand) { return quantizable_.contains(operand); };
    return computation.kind != Kind::kFloat && target_.has_integer_form(computation) &&
           !MagnifiesRounding(computation) &&
           std::none_of(computation.nodes.begin(), computation.nodes.end(), is_kept) &&
           std::all_of(computation.operands.begin(), computation.operands.end(), is_quantizable);
  }

  // Forward: the values that integer arithmetic can produce.
  void FindIntegerResults() {
    for (const Node* node : order_) {
      if (node->Is("Const")) continue;
      if (IsActivationQuantizer(*node)) quantizable_.insert(node->output());
      for (size_t port = 0; port < node->output_types().size(); ++port) {
        const Value value = node->output(static_cast<int>(port));
        Computation computation = Describe(value);
        // A factor or clamp on an input that is codes already.
        if (interface_.contains(computation.core) && computation.kind == Kind::kFloat) quantizable_.insert(value);
        // Padding codes costs less than padding floats, and often nothing.
        const bool is_pad = computation.kind == Kind::kSelection && computation.is_bare() && node->Is("Pad");
        if (HasIntegerForm(computation)) {
          quantizable_.insert(value);
        } else if (!is_pad) {
          continue;
        }
        producers_[value] = std::move(computation);
      }
    }
  }

  // After the clamps that the layer can apply itself, unless a learned quantizer stands there.
  void RoundResult(const Layer& layer) {
    Value result = layer.output();
    while (const Node* reader = result.sole_reader()) {
      if (IsActivationQuantizer(*reader)) return;
      const auto next = producers_.find(reader->output());
      if (next == producers_.end() || next->second.kind != Kind::kLayer || next->second.core != layer.output()) break;
      result = reader->output();
    }
    pending_.push_back(result);
  }

  // Backward: `value` must lie on a grid.
  void Require(Value value) {
    if (!required_.insert(value).second || IsActivationQuantizer(*value.node)) return;
    const auto found = producers_.find(value);
    if (found == producers_.end()) return;
    const Computation& producer = found->second;
    for (const Node* node : producer.nodes) is_integer_[*node] = true;
    const int accumulated = producer.kind == Kind::kAdd && target_.adds_to_accumulator && !target_.rounds_every_result
                                ? AccumulatedOperand(producer)
                                : -1;
    for (size_t i = 0; i < producer.operands.size(); ++i) {
      if (static_cast<int>(i) != accumulated) pending_.push_back(producer.operands[i]);
    }
  }

  void ListSites() {
    for (const Node* node : order_) {
      for (size_t port = 0; port < std::max<size_t>(node->output_types().size(), 1); ++port) {
        const Value value = node->output(static_cast<int>(port));
        if (!required_.contains(value) || IsActivationQuantizer(*node)) continue;
        Site site{.value = value, .range_owner = static_cast<int>(placement_.sites.size())};
        if (const auto found = producers_.find(value); found != producers_.end()) site.producer = found->second;
        if (site.producer.kind == Kind::kSelection && site.producer.is_bare()) continue;
        site.is_interface = interface_.contains(value);
        for (const Use& use : node->uses()) {
          if (is_integer_[*use.reader] && use.reader->input(use.index) == value) site.integer_uses.push_back(use);
        }
        site_index_[value] = site.range_owner;
        placement_.sites.push_back(std::move(site));
      }
    }
  }

  bool KeepsGrid(const Computation& computation) const {
    if (computation.kind != Kind::kAveragePool) return computation.kind == Kind::kConcat && target_.concat_keeps_grid;
    return target_.average_pool_keeps_grid || (target_.padded_pool_keeps_grid && IsPaddedPool(*computation.core.node));
  }

  // An operand that is written on the concatenation's grid is rounded once instead of twice, and needs no copy.
  void ShareGrids() {
    std::vector<Site>& sites = placement_.sites;
    const auto owner_of = [&](int site) {
      while (sites[site].range_owner != site)
        site = sites[site].range_owner = sites[sites[site].range_owner].range_owner;
      return site;
    };
    for (int i = 0; i < static_cast<int>(sites.size()); ++i) {
      const Computation& producer = sites[i].producer;
      const bool is_concat = producer.kind == Kind::kConcat;
      const bool must = KeepsGrid(producer);
      for (Value operand : producer.operands) {
        const bool pays = is_concat && producer.is_bare() && operand.sole_reader() != nullptr;
        while (must && operand && !site_index_.contains(operand)) operand = SelectedFrom(*operand.node);
        const auto found = site_index_.find(operand);
        if ((must || pays) && found != site_index_.end()) sites[owner_of(found->second)].range_owner = i;
      }
    }
    for (int i = 0; i < static_cast<int>(sites.size()); ++i) sites[i].range_owner = owner_of(i);
  }

  void ListFloatOps() {
    const NodeSet after_a_layer = AfterLayers(graph_, placement_);
    for (const Node* node : order_) {
      if (!IsActivationQuantizer(*node)) continue;
      const auto learned = producers_.find(node->input(0));
      if (learned == producers_.end()) continue;
      for (const Node* part : learned->second.nodes) is_integer_[*part] = true;
    }
    for (const Node* node : AncestorsInOrder(graph_, LayerNodes(placement_))) {
      const OpTraits traits = TraitsOf(*node);
      if (!after_a_layer[*node] || is_integer_[*node] || IsProduct(*node) || traits.control_flow ||
          traits.role == QuantRole::kFakeQuant || node->output().dtype() != DType::kFloat) {
        continue;
      }
      const std::string* kept = KeptFloat(*node);
      const Computation computation = Describe(node->output());
      const bool has_form = computation.kind != Kind::kFloat && target_.has_integer_form(computation);
      placement_.float_ops.push_back({node, kept != nullptr ? *kept
                                            : has_form      ? "it is next to a float op"
                                                            : "it has no integer form"});
    }
  }

  const Graph& graph_;
  const PlacementOptions& options_;
  const TargetTraits& target_;
  const std::vector<const Node*> order_;
  NodeSet is_layer_;
  NodeSet is_integer_;
  // Integer results, and float values that are quantized for a layer anyway.
  absl::flat_hash_set<Value> quantizable_;
  absl::flat_hash_map<Value, Computation> producers_;
  absl::flat_hash_set<Value> required_;
  absl::flat_hash_set<Value> interface_;
  absl::flat_hash_map<Value, int> site_index_;
  std::vector<Value> pending_;
  Placement placement_;
};

}  // namespace

Placement PlaceQuantizers(const Graph& graph, const PlacementOptions& options) {
  return Placer(graph, options).Place();
}

NodeSet AfterLayers(const Graph& graph, const Placement& placement) {
  return Descendants(graph, LayerNodes(placement));
}

std::vector<const Node*> Logarithms(const Graph& graph) {
  return graph.nodes() | std::views::filter(IsLogarithm) | std::ranges::to<std::vector>();
}

bool IsActivationQuantizer(const Node& node) {
  if (TraitsOf(node).role != QuantRole::kFakeQuant || node.input(0).constant() != nullptr) return false;
  const absl::StatusOr<std::vector<Grid>> grids = GridsOf(node);
  return grids.ok() && grids->size() == 1 && (*grids)[0].max_code <= 255 && (*grids)[0].scale > 0;
}

const Node* InputQuantizer(Value input) {
  const Node* reader = input.sole_reader();
  while (reader != nullptr && reader->output_types().size() == 1 && SelectedFrom(*reader) == input) {
    input = reader->output();
    reader = input.sole_reader();
  }
  return reader != nullptr && IsActivationQuantizer(*reader) ? reader : nullptr;
}

}  // namespace quantize
