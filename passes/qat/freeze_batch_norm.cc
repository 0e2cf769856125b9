#include <algorithm>

#include "passes/inference/data_flow.h"
#include "passes/inference/scopes.h"
#include "passes/inference/training_aids.h"
#include "passes/qat/batch_norm.h"
#include "passes/qat/training_graph.h"

namespace quantize::qat {
namespace {

using inference::IsFusedBatchNorm;
using inference::SkipIdentities;

// A BatchNorm of the inference graph, and its variables in the training graph.
struct Norm {
  // FusedBatchNorm, or the Rsqrt of x * inverse + (beta - mean * inverse).
  const Node* node;
  const Node* mean;
  const Node* variance;
  // Of the unfused form: mean * inverse, and which operand is the mean.
  Use scaled_mean;
};

bool IsSwitch(const Node& node) { return node.IsAnyOf({"Switch", "RefSwitch"}); }
bool IsIf(const Node& node) { return node.IsAnyOf({"If", "StatelessIf"}); }

std::optional<Norm> MatchNorm(const Node& node, const Graph& training) {
  const auto variable = [&](Value value) { return SourceVariable(inference::SkipLayoutAndCasts(value), training); };
  if (IsFusedBatchNorm(node) && !inference::UsesBatchStatistics(node)) {
    return Norm{&node, variable(node.input(3)), variable(node.input(4))};
  }
  const Node* sum = node.IsAnyOf({"Rsqrt", "Sqrt"}) ? node.input(0).node : nullptr;
  const Node* variance = sum != nullptr && sum->IsAnyOf({"Add", "AddV2"}) ? variable(sum->input(0)) : nullptr;
  if (variance == nullptr) return std::nullopt;
  const Node* with_gamma = node.output().sole_reader();
  for (const Use& use : (with_gamma != nullptr ? *with_gamma : node).uses()) {
    const Node* mean = use.reader->Is("Mul") ? variable(use.reader->input(1 - use.index)) : nullptr;
    if (mean != nullptr && node.Is("Rsqrt")) return Norm{&node, mean, variance, {use.reader, 1 - use.index}};
  }
  return Norm{&node, nullptr, variance};
}

class Freezer {
 public:
  Freezer(Graph& graph, const Plan& plan, Value live)
      : graph_(graph),
        scopes_(graph),
        after_layer_(Descendants(graph, plan.layers())),
        first_new_id_(graph.id_limit()),
        is_done_(graph),
        live_(live) {}

  absl::Status Freeze(const Norm& norm) {
    if (norm.mean == nullptr || norm.variance == nullptr) return Unsupported("its spelling is not a known one");
    const Node* original = graph_.Find(norm.node->name());
    if (original != nullptr && scopes_.Of(original->output()).in_loop) return Unsupported("it lies inside a loop");
    for (const Node* statistic : {norm.mean, norm.variance}) {
      if (!std::exchange(is_done_[*statistic], true)) RETURN_IF_ERROR(FreezeVariable(*statistic));
    }
    if (original == nullptr || scopes_.Of(original->output()).parent != nullptr) return absl::OkStatus();
    if (!IsFusedBatchNorm(*original)) return FreezeUnfused(*original, norm);
    return inference::UsesBatchStatistics(*original) ? FreezeFused(*original, norm) : absl::OkStatus();
  }

  // Catches a normalization that was not recognized at all.
  absl::Status CheckNoStatisticMoves(const Plan& plan) const {
    NodeSet is_optimizer(graph_);
    for (const Node* write : FindOptimizerWrites(graph_, plan.layers())) is_optimizer[*write] = true;
    for (const Node* node : plan.inference.graph.nodes()) {
      const Node* variable = node->Is("Const") ? SourceVariable(node->output(), graph_) : nullptr;
      if (variable == nullptr || is_done_[*variable]) continue;
      for (const Node* reader : variable->output().readers()) {
        if (!inference::IsUpdate(*reader) || !after_layer_[*reader] || is_optimizer[*reader]) continue;
        return InvalidArgument("%s updates a statistic of no known kind of BatchNorm; leave out --freeze-bn-delay",
                               reader->label());
      }
    }
    return absl::OkStatus();
  }

 private:
  // Export sees the graph as it was.
  Value UnlessFrozen(Builder& builder, Value value, Value when_frozen) const {
    return builder.SelectUntilExport(live_, value, when_frozen);
  }

  void Divert(Builder& builder, Value value, Value when_frozen) {
    const std::vector<Use> uses = value.node->uses();
    const Value chosen = UnlessFrozen(builder, value, when_frozen);
    for (const Use& use : uses) {
      const bool moves = use.reader->input(use.index) == value && use.reader != when_frozen.node;
      if (moves) graph_.SetInput(*use.reader, use.index, chosen);
    }
  }

  // Stops its updates, and sends the conditionals that read it down their inference branch.
  absl::Status FreezeVariable(const Node& statistic) {
    for (const Node* reader : ReadersOfVariable(statistic)) {
      if (reader->id() >= first_new_id_) continue;
      if (IsSwitch(*reader) || IsIf(*reader)) {
        if (TrainsWhenFalse(*reader)) return Unsupported("it trains when its condition is false");
        if (scopes_.Of(reader->input(0)).parent != nullptr) return Unsupported("its conditional lies inside another");
        IsIf(*reader) ? GateIf(*reader) : GateBranches(*reader);
      } else if (inference::IsUpdate(*reader) && after_layer_[*reader]) {
        Builder builder(graph_, *reader, "freeze");
        const Value change = reader->input(1);
        const bool overwrites = reader->IsAnyOf({"Assign", "AssignVariableOp"});
        graph_.SetInput(
            *reader, 1,
            UnlessFrozen(builder, change, overwrites ? builder.Read(statistic) : builder.Float("ZerosLike", {change})));
      }
    }
    return absl::OkStatus();
  }

  bool TrainsWhenFalse(const Node& conditional) const {
    if (IsSwitch(conditional)) {
      const std::vector<const Node*> readers = conditional.output(1).readers();
      return std::any_of(readers.begin(), readers.end(), [](const Node* reader) {
        return reader->Is("Merge") || (IsFusedBatchNorm(*reader) && !inference::UsesBatchStatistics(*reader));
      });
    }
    const Function* otherwise = graph_.FindFunction(conditional.attr<FunctionRef>("else_branch").name);
    return otherwise != nullptr &&
           std::any_of(otherwise->nodes.begin(), otherwise->nodes.end(), [](const NodeSpec& node) {
             const bool* is_training = FindAttr<bool>(node.info.attrs, "is_training");
             return (is_training != nullptr && *is_training) || node.info.op.starts_with("Assign");
           });
  }

  void Gate(const Node& conditional, int index) {
    if (std::exchange(is_done_[conditional], true)) return;
    Builder builder(graph_, conditional, "freeze");
    graph_.SetInput(conditional, index,
                    builder.Named("LogicalAnd", "LogicalAnd", {conditional.input(index), live_},
                                  {{kExportedInputAttr, int64_t{0}}}));
  }

  // The gradient of an If is an If on the same condition that reads its intermediate results.
  void GateIf(const Node& forward) {
    if (is_done_[forward]) return;
    const Value condition = forward.input(0);
    for (const Node* other : condition.readers()) {
      const std::vector<const Node*> sources = NodesOf(other->inputs());
      if (IsIf(*other) && std::ranges::contains(sources, &forward)) Gate(*other, 0);
    }
    Gate(forward, 0);
  }

  // The Switches of one tf.cond and of its gradient share a copy of the condition. Only the one that anchors its
  // constants does not, and is found by walking back from the ends of the branches.
  void GateBranches(const Node& one_switch) {
    if (is_done_[one_switch]) return;
    const Value condition = one_switch.input(1);
    NodeSet seen(graph_);
    std::vector<const Node*> pending = condition.readers();
    std::erase_if(pending, [&](const Node* node) { return !IsSwitch(*node) || node->input(1) != condition; });
    std::vector<const Node*> switches;
    while (!pending.empty()) {
      const Node& node = *pending.back();
      pending.pop_back();
      if (node.id() >= first_new_id_ || std::exchange(seen[node], true)) continue;
      const bool opens = IsSwitch(node) && SkipIdentities(node.input(1)) == SkipIdentities(condition);
      const bool closes = !opens && scopes_.Of(node.output()).parent == nullptr;
      if (opens) switches.push_back(&node);
      if (closes && !node.Is("Merge")) continue;
      for (const Use& use : node.uses()) {
        if (!closes) pending.push_back(use.reader);
      }
      if (opens) continue;
      for (const Value input : node.inputs()) {
        if (input.node->id() < first_new_id_ && scopes_.Of(input).parent != nullptr) pending.push_back(input.node);
      }
      for (const Node* control : node.control_inputs()) {
        if (control->id() < first_new_id_ && scopes_.Of(*control).parent != nullptr) pending.push_back(control);
      }
    }
    for (const Node* node : switches) Gate(*node, 1);
  }

  absl::Status FreezeFused(const Node& norm_node, const Norm& norm) {
    if (norm_node.attr<std::string>("data_format") == "NCHW") {
      return Unsupported("TensorFlow has no gradient op for a frozen BatchNorm in NCHW");
    }
    Builder builder(graph_, norm_node, "freeze");
    const Value mean = builder.Read(*norm.mean);
    const Value variance = builder.Read(*norm.variance);
    const auto frozen_twin = [&](const Node& node) {
      std::vector<Value> inputs = node.inputs();
      std::tie(inputs[3], inputs[4]) = std::pair(mean, variance);
      Attrs attrs = node.attrs();
      attrs["is_training"] = false;
      attrs.erase("_output_shapes");
      return builder.Named(node.op(), node.op(), std::move(inputs), std::move(attrs)).node;
    };
    for (const Node* gradient : norm_node.output(3).readers()) {
      if (!gradient->op().starts_with("FusedBatchNormGrad")) continue;
      const Node* twin = frozen_twin(*gradient);
      // That of beta is the same either way.
      for (const int port : {0, 1}) Divert(builder, gradient->output(port), twin->output(port));
    }
    Divert(builder, norm_node.output(), frozen_twin(norm_node)->output());
    return absl::OkStatus();
  }

  // The gradient reaches the variance through RsqrtGrad, and the mean through the product d * inverse, where d is what
  // the backward pass multiplies the mean by. Once frozen, both are zero.
  absl::Status FreezeUnfused(const Node& rsqrt, const Norm& norm) {
    const Node* product = graph_.Find(norm.scaled_mean.reader->name());
    if (product == nullptr) return Unsupported("its spelling is not a known one");
    const Value mean = product->input(norm.scaled_mean.index);
    const Value inverse = product->input(1 - norm.scaled_mean.index);
    const Value variance = rsqrt.input(0).node->input(0);
    // A conditional chooses the statistics, or they are the moving ones already.
    const Node& chooser = *SkipIdentities(mean).node;
    if (chooser.Is("Merge") || IsIf(chooser) || VariableBehind(mean) != nullptr) return absl::OkStatus();

    std::vector<Value> gradients;
    for (const Node* reader : rsqrt.output().readers()) {
      if (reader->Is("RsqrtGrad")) gradients.push_back(reader->output());
    }
    const size_t of_variance = gradients.size();
    for (const Node* reader : mean.readers()) {
      if (!reader->Is("Mul") || reader == product) continue;
      for (const Node* sibling : reader->input(reader->input(0) == mean ? 1 : 0).readers()) {
        if (sibling->Is("Mul") && (sibling->input(0) == inverse || sibling->input(1) == inverse))
          gradients.push_back(sibling->output());
      }
    }
    if (gradients.size() != 2 * of_variance) return Unsupported("the gradient of its mean was not found");
    Builder builder(graph_, rsqrt, "freeze");
    for (const Value gradient : gradients) Divert(builder, gradient, builder.Float("ZerosLike", {gradient}));
    for (const auto& [batch, moving] : {std::pair(mean, norm.mean), std::pair(variance, norm.variance)}) {
      Divert(builder, batch, builder.Reshape(builder.Read(*moving), norm.node->output().shape().dims()));
    }
    return absl::OkStatus();
  }

  Graph& graph_;
  const inference::Scopes scopes_;
  const NodeSet after_layer_;
  const int first_new_id_;
  NodeSet is_done_;
  const Value live_;
};

}  // namespace

absl::Status FreezeBatchNorms(Graph& training, const Plan& plan, Value live) {
  Freezer freezer(training, plan, live);
  for (const Node* node : TopologicalOrder(plan.inference.graph)) {
    const std::optional<Norm> norm = MatchNorm(*node, training);
    const absl::Status status = norm ? freezer.Freeze(*norm) : absl::OkStatus();
    if (status.ok()) continue;
    return InvalidArgument("the BatchNorm at %s cannot be frozen: %s; leave out --freeze-bn-delay", node->label(),
                           status.message());
  }
  return freezer.CheckNoStatisticMoves(plan);
}

}  // namespace quantize::qat
