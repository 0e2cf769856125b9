#include "passes/qat/plan.h"

#include <fnmatch.h>

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "passes/inference/data_flow.h"
#include "passes/inference/scopes.h"
#include "passes/qat/towers.h"
#include "passes/qat/training_graph.h"
#include "passes/simplify/simplify.h"
#include "rewriter/graph/suggestions.h"
#include "rewriter/ops/ops.h"

namespace quantize::qat {
namespace {

// Training will change every variable, so none may look like a zero or a one that a pass could drop.
void FillWithOrdinaryValues(Graph& exported, const Graph& training) {
  const std::vector<const Node*> variables = inference::NodesWhere(exported, [&](const Node& node) {
    return node.Is("Const") && node.output().dtype() == DType::kFloat &&
           SourceVariable(node.output(), training) != nullptr;
  });
  int64_t largest = 0;
  for (const Node* variable : variables) largest = std::max(largest, variable->output().constant()->size());
  const Tensor values = inference::Filled(DType::kFloat, {largest}, 0.75);
  for (const Node* variable : variables) {
    const Tensor& zeros = *variable->output().constant();
    exported.SetAttr(*variable, "value", values.Rows(0, zeros.size()).Reshaped(zeros.dims()));
  }
}

bool MatchesAny(const std::vector<std::string>& globs, const Node& node) {
  return std::any_of(globs.begin(), globs.end(),
                     [&](const std::string& glob) { return fnmatch(glob.c_str(), node.name().c_str(), 0) == 0; });
}

// The nearest variable or quantizer that `weights` are computed from; null if there is none.
const Node* SourceOfWeights(Value weights) {
  constexpr size_t kMostNodes = 64;
  std::vector<const Node*> nodes = {weights.node};
  for (size_t i = 0; i < std::min(nodes.size(), kMostNodes); ++i) {
    if (inference::IsVariable(*nodes[i]) || inference::IsQuantizer(*nodes[i])) return nodes[i];
    for (const Value input : nodes[i]->inputs()) nodes.push_back(input.node);
  }
  return nullptr;
}

class Planner {
 public:
  Planner(const Graph& training, InferenceGraph exported, const QatOptions& options)
      : training_(training),
        options_(options),
        scopes_(training),
        placement_options_{.target = options.target},
        plan_{std::move(exported)} {}

  absl::StatusOr<Plan> Make() && {
    FillWithOrdinaryValues(plan_.inference.graph, training_);
    RETURN_IF_ERROR(FindWeights());
    if (plan_.weights.empty()) return std::move(plan_);
    ASSIGN_OR_RETURN(const Graph simplified, SimplifyAsExportWill());
    FindActivations(simplified, PlaceQuantizers(simplified, placement_options_));
    return std::move(plan_);
  }

 private:
  bool IsOutsideScopes(Value value) const { return scopes_.Of(value).parent == nullptr; }

  absl::Status FindWeights() {
    const Graph& exported = plan_.inference.graph;
    const NodeSet from_data = inference::ValueDescendants(exported, exported.inputs());
    const std::vector<const Node*> nodes = TopologicalOrder(exported);
    for (const auto& globs : {options_.include, options_.keep_float}) {
      for (const std::string& glob : globs) {
        if (std::any_of(nodes.begin(), nodes.end(), [&](const Node* node) { return MatchesAny({glob}, *node); }))
          continue;
        return InvalidArgument("'%s' matches no node of the model; %s", glob,
                               DidYouMean(glob, NodeNames(exported), "`quantize inspect` lists its layers"));
      }
    }
    for (const Node* node : nodes) {
      const bool is_layer = inference::IsLayerOp(*node);
      if (MatchesAny(options_.keep_float, *node) ||
          (is_layer && !options_.include.empty() && !MatchesAny(options_.include, *node))) {
        placement_options_.keep_float[node->name()] = "it is filtered out";
      } else if (IsWeightedOp(*node) && from_data[*node] && !from_data[*node->input(1).node]) {
        const absl::Status status = AddWeights(*node);
        if (!status.ok()) NoteFloatWeights(*node, status.message());
      } else if (is_layer && from_data[*node] && HasVariableInput(*node)) {
        NoteFloatWeights(*node, "only convolutions and products of the form x * W are rewritten");
      }
    }
    return absl::OkStatus();
  }

  bool HasVariableInput(const Node& node) const {
    return std::any_of(node.inputs().begin(), node.inputs().end(),
                       [&](Value input) { return SourceVariable(input, training_) != nullptr; });
  }

  void NoteFloatWeights(const Node& layer, absl::string_view reason) {
    plan_.notes.push_back(absl::StrFormat("The weights of %s train in float: %s.", layer.label(), reason));
  }

  absl::Status AddWeights(const Node& exported) {
    const Node* layer = training_.Find(exported.name());
    if (layer == nullptr || layer->op() != exported.op()) return Unsupported("it lies inside a function");
    if (layer->attr<DType>("T") != DType::kFloat)
      return Unsupported("it computes in %s", ToString(layer->attr<DType>("T")));
    const Node* source = SourceOfWeights(layer->input(1));
    if (source != nullptr && inference::IsQuantizer(*source)) {
      ++plan_.quantized_layers;
      return absl::OkStatus();
    }
    WeightSite site{layer, &exported, layer->input(1), layer, exported.input(1).shape().dims()};
    while (!IsOutsideScopes(site.weights) && site.weights.node->IsAnyOf({"Switch", "Enter", "Identity"})) {
      site.reader = site.weights.node;
      site.weights = site.reader->input(0);
    }
    if (!IsOutsideScopes(site.weights)) return Unsupported("they are read inside a loop or conditional");
    if (site.dims.size() < 2 || NumElements(site.dims) <= 0) return Unsupported("their shape is unknown");
    const bool is_batched =
        layer->op().starts_with("Batch") && NumElements({site.dims.begin(), site.dims.end() - 2}) > 1;
    if (is_batched) return Unsupported("they are not one matrix");
    if (default_neighbour_ == nullptr) default_neighbour_ = source;
    plan_.weights.push_back(std::move(site));
    return absl::OkStatus();
  }

  // Quantized weights bar some simplifications, and so decide where activations are quantized.
  absl::StatusOr<Graph> SimplifyAsExportWill() const {
    Graph graph = plan_.inference.graph.Clone();
    for (const WeightSite& site : plan_.weights) {
      const Node& layer = *graph.Find(site.layer->name());
      graph.SetInput(layer, 1,
                     graph.Add({layer.name() + "/any_grid", "FakeQuantWithMinMaxArgs"}, {layer.input(1)}).output());
    }
    RETURN_IF_ERROR(InferTypes(graph));
    // Towers that compute the same are still trained apart, so each needs its quantizers.
    std::vector<Pass> passes(SimplifyPasses().begin(), SimplifyPasses().end());
    std::erase_if(passes, [](const Pass& pass) { return pass.name == "merge_duplicates"; });
    PassContext context;
    RETURN_IF_ERROR(RunPassesToFixpoint(passes, graph, context).status());
    return graph;
  }

  // Simplification makes new nodes, and moves clamps and biases across pooling. Rounding commutes with what only
  // selects elements, so a value before or behind such nodes serves as well.
  Value NearestNamed(Value simplified) const {
    const auto is_named = [&](Value value) { return plan_.inference.graph.Find(value.node->name()) != nullptr; };
    for (Value before = simplified; before; before = SelectedFrom(*before.node)) {
      if (is_named(before)) return before;
    }
    Value behind;
    for (const Node* next = simplified.sole_reader(); next != nullptr && SelectedFrom(*next);
         next = next->output().sole_reader()) {
      if (is_named(next->output())) behind = next->output();
    }
    return behind;
  }

  // The value of the training graph, outside any branch or loop, that a simplified value stands for; and its name in
  // the inference graph. The result of a conditional is found behind the copies that the inference graph has in its
  // place.
  std::pair<Value, std::string> Locate(Value simplified) const {
    const Graph& exported = plan_.inference.graph;
    simplified = NearestNamed(simplified);
    if (!simplified) return {};
    std::vector<Value> copies = {exported.Find(simplified.node->name())->output(simplified.port)};
    for (size_t i = 0; i < copies.size(); ++i) {
      const Value source = SourceOf(copies[i], plan_.inference, training_);
      if (source && IsOutsideScopes(source)) return {source, copies[i].name()};
      for (const Node* reader : copies[i].readers()) {
        if (reader->Is("Identity")) copies.push_back(reader->output());
      }
    }
    return {};
  }

  // The readers of `value` on the way to the site's integer readers; between them lie copies, dropout and the like.
  std::vector<const Node*> ReadersFor(const Site& site, Value value) const {
    constexpr size_t kMostNodes = 256;
    std::vector<const Node*> readers;
    for (const Use& use : site.integer_uses) {
      const Node* target = training_.Find(use.reader->name());
      if (target == nullptr) return {};
      std::vector<const Node*> path = {target};
      const size_t known = readers.size();
      for (size_t i = 0; i < std::min(path.size(), kMostNodes); ++i) {
        for (const Value input : path[i]->inputs()) {
          const bool is_new = !std::ranges::contains(path, input.node);
          if (input == value) readers.push_back(path[i]);
          if (is_new && input.node != value.node && !inference::IsLayerOp(*input.node)) path.push_back(input.node);
        }
      }
      if (readers.size() == known) return {};
    }
    return readers;
  }

  // The weights of the last layer before each node.
  NodeMap<const Node*> FindNeighbours(const Graph& simplified) const {
    NodeMap<const Node*> neighbours(simplified);
    for (const Node* node : TopologicalOrder(simplified)) {
      const Node* layer = IsWeightedOp(*node) ? training_.Find(node->name()) : nullptr;
      const Node* nearest = layer != nullptr && IsWeightedOp(*layer) ? VariableBehind(layer->input(1)) : nullptr;
      for (const Value input : node->inputs()) {
        if (nearest == nullptr) nearest = neighbours[*input.node];
      }
      neighbours[*node] = nearest;
    }
    return neighbours;
  }

  void FindActivations(const Graph& simplified, const Placement& placement) {
    const std::vector<int> roles = RolesOf(placement.sites, simplified, training_);
    const NodeMap<const Node*> neighbours = FindNeighbours(simplified);
    std::map<int, size_t> group_of_role;
    absl::flat_hash_set<Value> taken;
    for (size_t i = 0; i < placement.sites.size(); ++i) {
      const Site& site = placement.sites[i];
      auto [value, name] = Locate(site.value);
      if (!value) {
        plan_.notes.push_back(
            absl::StrFormat("'%s' learns no range: it lies inside a loop, conditional or function; "
                            "give --calibration at export.",
                            site.value.name()));
        continue;
      }
      const std::vector<const Node*> readers = value.readers();
      const auto is_quantizer = [](const Node* node) { return inference::IsQuantizer(*node); };
      if (is_quantizer(value.node) || std::any_of(readers.begin(), readers.end(), is_quantizer) ||
          !taken.insert(value).second) {
        continue;
      }
      const auto [group, is_new] = group_of_role.try_emplace(roles[site.range_owner], plan_.ranges.size());
      const Node* neighbour = neighbours[*site.value.node];
      const std::optional<Range> fixed = TraitsOf(options_.target).fixed_range(site.producer);
      if (is_new) plan_.ranges.push_back({{}, neighbour != nullptr ? neighbour : default_neighbour_, fixed});
      if (plan_.ranges[group->second].fixed != fixed) plan_.ranges[group->second].fixed.reset();
      plan_.ranges[group->second].sites.push_back(
          {value, site.is_from_float() ? ReadersFor(site, value) : std::vector<const Node*>(), std::move(name),
           roles[i]});
    }
  }

  const Graph& training_;
  const QatOptions& options_;
  const inference::Scopes scopes_;
  PlacementOptions placement_options_;
  const Node* default_neighbour_ = nullptr;
  Plan plan_;
};

}  // namespace

std::vector<const Node*> Plan::layers() const {
  std::vector<const Node*> nodes;
  for (const WeightSite& site : weights) nodes.push_back(site.layer);
  return nodes;
}

absl::StatusOr<Plan> MakePlan(const Model& model, const QatOptions& options) {
  ASSIGN_OR_RETURN(InferenceGraph exported, InferenceOfAllTowers(model, options.inference));
  return Planner(model.graph, std::move(exported), options).Make();
}

const Node* SourceVariable(Value value, const Graph& training) {
  const Value origin = inference::Origin(value);
  const Node* source = origin.constant() != nullptr ? training.Find(origin.node->name()) : nullptr;
  return source != nullptr && inference::IsVariable(*source) ? source : nullptr;
}

}  // namespace quantize::qat
