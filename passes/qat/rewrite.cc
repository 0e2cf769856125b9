#include "passes/qat/rewrite.h"

#include <algorithm>
#include <set>

#include "passes/inference/data_flow.h"
#include "passes/qat/batch_norm.h"
#include "passes/qat/quantizers.h"
#include "passes/qat/rewire.h"
#include "passes/qat/training_graph.h"

namespace quantize::qat {
namespace {

constexpr char kScope[] = "quantize";

class Rewriter {
 public:
  Rewriter(Model& model, const Plan& plan, const QatOptions& options, QatResult& result)
      : model_(model),
        graph_(model.graph),
        plan_(plan),
        options_(options),
        result_(result),
        steps_(FindTrainSteps(graph_, plan.layers())),
        updates_(std::max<size_t>(steps_.size(), 1)) {
    if (!steps_.empty()) runnable_ = RunnableWith(graph_, steps_.front());
  }

  absl::StatusOr<std::vector<NewVariable>> Run(const std::vector<std::optional<Range>>& starting_ranges) && {
    const Value normalizes_batches = AddSchedule();
    for (size_t i = 0; i < plan_.ranges.size(); ++i)
      RETURN_IF_ERROR(QuantizeActivations(plan_.ranges[i], starting_ranges[i]));
    RETURN_IF_ERROR(QuantizeWeights());
    if (normalizes_batches) RETURN_IF_ERROR(FreezeBatchNorms(graph_, plan_, normalizes_batches));
    AttachUpdates();
    AddToSavers(model_, variables_);
    for (const NewVariable& variable : variables_)
      model_.meta.collections["variables"].variables.push_back(variable.info);
    return std::move(variables_);
  }

 private:
  // Counts steps, if a delay needs them. Returns the condition under which BatchNorm is not frozen, if there is one.
  Value AddSchedule() {
    if (options_.quant_delay == 0 && !options_.freeze_bn_delay) return {};
    const Node* neighbour =
        plan_.ranges.empty() ? VariableBehind(plan_.weights.front().weights) : plan_.ranges.front().neighbour;
    const Node& counter =
        *variables_
             .emplace_back(AddVariable(graph_, absl::StrCat(kScope, "/step"), Tensor::Scalar<int64_t>(0), neighbour))
             .node;
    Builder builder(graph_, kScope, counter.info().device);
    const Node& increment = builder.Assign("Add", counter, builder.Const("one", Tensor::Scalar<int64_t>(1)));
    for (std::vector<const Node*>& updates : updates_) updates.push_back(&increment);
    const auto compare = [&](absl::string_view op, absl::string_view name, int64_t delay) {
      const Value condition =
          builder.Typed(DType::kInt64, op, {builder.Read(counter), builder.Const(name, Tensor::Scalar(delay))});
      graph_.AddControlEdge(*condition.node, increment);
      return condition;
    };
    if (options_.quant_delay > 0) quantizes_ = compare("GreaterEqual", "quant_delay", options_.quant_delay);
    return options_.freeze_bn_delay ? compare("Less", "freeze_bn_delay", *options_.freeze_bn_delay) : Value{};
  }

  void Connect(Builder& builder, const std::vector<Use>& uses, Value exact, Value rounded) {
    if (quantizes_) rounded = builder.SelectUntilExport(quantizes_, rounded, exact);
    for (const Use& use : uses) graph_.SetInput(*use.reader, use.index, rounded);
  }

  absl::Status QuantizeWeights() {
    const Graph& exported = plan_.inference.graph;
    const NodeSet from_data = inference::ValueDescendants(exported, exported.inputs());
    for (const WeightSite& site : plan_.weights) {
      // Towers that read one tensor share the quantizer of the first.
      if (site.reader->input(site.reader == site.layer ? 1 : 0) != site.weights) continue;
      ASSIGN_OR_RETURN(const std::vector<Use> uses, UsesToRound(site.weights, {site.reader}));
      Builder builder(graph_, *site.layer, "weights_quant");
      Connect(builder, uses, site.weights,
              TraitsOf(options_.target).per_tensor_weights
                  ? RoundPerTensor(builder, site, BuildFoldedScale(builder, site, from_data), options_.weight_bits)
                  : RoundPerChannel(builder, site, options_.weight_bits));
      ++result_.weight_quantizers;
    }
    return absl::OkStatus();
  }

  // For each train step, the sites of a group that it observes.
  std::vector<std::vector<size_t>> FindObservers(const RangeGroup& group) const {
    std::vector<std::vector<size_t>> observers(updates_.size());
    bool is_observed = false;
    for (size_t step = 0; step < steps_.size(); ++step) {
      for (size_t i = 0; i < group.sites.size(); ++i) {
        if (steps_[step].runs[*group.sites[i].value.node]) observers[step].push_back(i);
      }
      is_observed |= !observers[step].empty();
    }
    // A head that has no loss, or a graph that has no optimizer yet, learns from its first tower.
    std::set<int> roles;
    for (size_t i = 0; !is_observed && i < group.sites.size(); ++i) {
      const ActivationSite& site = group.sites[i];
      if ((!runnable_ || (*runnable_)[*site.value.node]) && roles.insert(site.role).second) observers[0].push_back(i);
    }
    return observers;
  }

  absl::Status RoundSites(const RangeGroup& group, absl::FunctionRef<Value(Builder&, Value)> round) {
    for (const ActivationSite& site : group.sites) {
      ASSIGN_OR_RETURN(const std::vector<Use> uses, UsesToRound(site.value, site.readers));
      Builder builder(graph_, site.value.node->name() + "/act_quant",
                      (site.readers.empty() ? site.value.node : site.readers.front())->info().device);
      Connect(builder, uses, site.value, round(builder, site.value));
      ++result_.activation_quantizers;
    }
    return absl::OkStatus();
  }

  absl::Status QuantizeActivations(const RangeGroup& group, const std::optional<Range>& start) {
    if (group.fixed) {
      return RoundSites(group,
                        [&](Builder& builder, Value value) { return RoundToFixedRange(builder, value, *group.fixed); });
    }
    const std::vector<std::vector<size_t>> observers = FindObservers(group);
    const Value first = group.sites.front().value;
    if (!start && std::all_of(observers.begin(), observers.end(), [](const auto& sites) { return sites.empty(); })) {
      result_.notes.push_back(
          absl::StrFormat("'%s' learns no range: no train op computes it; give --calibration.", first.name()));
      return absl::OkStatus();
    }
    const Node& range = *variables_
                             .emplace_back(AddVariable(graph_, first.node->name() + "/act_quant/range",
                                                       StartingRange(start), group.neighbour))
                             .node;
    std::vector<RoundedActivation> rounded;
    RETURN_IF_ERROR(RoundSites(group, [&](Builder& builder, Value value) {
      return rounded.emplace_back(RoundActivation(builder, value, range)).rounded;
    }));
    std::map<std::vector<size_t>, const Node*> update_for;
    for (size_t step = 0; step < observers.size(); ++step) {
      if (observers[step].empty()) continue;
      std::vector<RoundedActivation> observed;
      for (const size_t i : observers[step]) observed.push_back(rounded[i]);
      const Node*& update = update_for[observers[step]];
      if (update == nullptr) update = &UpdateRange(graph_, range, observed);
      updates_[step].push_back(update);
    }
    return absl::OkStatus();
  }

  void AttachUpdates() {
    for (size_t step = 0; step < updates_.size(); ++step) {
      if (updates_[step].empty()) continue;
      const Node& group = Builder(graph_, kScope, "").Group("update_ranges", updates_[step]);
      if (!steps_.empty()) {
        graph_.AddControlEdge(group, *steps_[step].anchor);
        continue;
      }
      model_.meta.collections["update_ops"].names.push_back(group.name());
      result_.notes.push_back(absl::StrFormat(
          "The graph has no optimizer; make yours depend on UPDATE_OPS, which holds '%s'.", group.name()));
    }
  }

  Model& model_;
  Graph& graph_;
  const Plan& plan_;
  const QatOptions& options_;
  QatResult& result_;
  const std::vector<TrainStep> steps_;
  // What could run along with the first step.
  std::optional<NodeSet> runnable_;
  // For each step; a graph without any has one list.
  std::vector<std::vector<const Node*>> updates_;
  std::vector<NewVariable> variables_;
  // Null if there is no delay.
  Value quantizes_;
};

}  // namespace

absl::StatusOr<std::vector<NewVariable>> Rewrite(Model& model, const Plan& plan,
                                                 const std::vector<std::optional<Range>>& starting_ranges,
                                                 const QatOptions& options, QatResult& result) {
  return Rewriter(model, plan, options, result).Run(starting_ranges);
}

}  // namespace quantize::qat
