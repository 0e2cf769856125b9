// A layer that was built for training normalizes with the mean and variance of its batch, and keeps their averages:
//   average -= (average - statistic) * rate,   or the same in another arrangement, perhaps divided by 1 - decay^step.
// Inference reads the average wherever training read the statistic. A normalization whose statistics nothing averages
// is a layer or instance norm, and stays.
#include <array>

#include "passes/inference/data_flow.h"
#include "passes/inference/steps.h"
#include "rewriter/graph/matcher.h"

namespace quantize::inference {
namespace {

bool IsFusedStatistic(Value value) {
  return value && IsFusedBatchNorm(*value.node) && (value.port == 1 || value.port == 2);
}

// From the value that an update reads back to where it is computed: through the Merge of a training switch, and the
// factor that adds or removes Bessel's correction.
Value StatisticBehind(Value value, int merges = 2) {
  value = SkipLayoutAndCasts(value);
  const Node& node = *value.node;
  if (IsFusedStatistic(value)) return UsesBatchStatistics(node) ? value : Value();
  if (merges > 0 && node.IsAnyOf({"Merge", "Mul"}) && node.num_inputs() == 2) {
    for (const Value input : node.inputs()) {
      const Value found = StatisticBehind(input, merges - 1);
      if (found && (node.Is("Merge") || IsFusedStatistic(found))) return found;
    }
  }
  return node.Is("Merge") ? Value() : value;
}

bool IsReductionWithin(Value value, int steps) {
  const Node& node = *SkipLayoutAndCasts(value).node;
  if (node.IsAnyOf({"Mean", "Sum"}) || IsFusedStatistic(SkipLayoutAndCasts(value))) return true;
  return steps > 0 && node.IsAnyOf({"Add", "AddV2", "Sub", "Mul", "RealDiv", "Maximum", "Relu"}) &&
         std::any_of(node.inputs().begin(), node.inputs().end(),
                     [&](Value input) { return IsReductionWithin(input, steps - 1); });
}

Pattern ReadOf(const Node& variable) {
  return m::Any().Where([&variable](Value value) { return SkipLayoutAndCasts(value).node == &variable; });
}

// Matches what `update` writes, if that moves its variable toward `target`.
bool Averages(const Node& update, const Node& variable, const Pattern& target) {
  const Pattern own = ReadOf(variable);
  const Pattern fall = m::Mul(m::Op({"Sub"}, {own, target}), m::Any());
  const Pattern rise = m::Mul(m::Op({"Sub"}, {target, own}), m::Any());
  const Value written = SkipLayoutAndCasts(update.input(1));
  if (update.op().starts_with("AssignSub")) return fall.Matches(written);
  if (update.op().starts_with("AssignAdd")) return rise.Matches(written);
  const Pattern blend = m::Add(m::Mul(own, m::Any()), m::Mul(target, m::Any()));
  // A fused BatchNorm can compute the new average itself.
  const Pattern fused = target.Where([](Value value) { return IsFusedStatistic(StatisticBehind(value)); });
  return m::AnyOf({m::Op({"Sub"}, {own, fall}), m::Add(own, rise), blend, fused}).Matches(written);
}

// The variable whose value, freed of the bias toward its initial zero, `update` writes; else null.
const Node* BiasedSource(const Node& update, const Node& variable) {
  Value biased;
  const Pattern quotient = m::Op({"RealDiv"}, {m::Any(&biased), m::Any()});
  const Pattern written =
      update.op().starts_with("AssignSub") ? m::Op({"Sub"}, {ReadOf(variable), quotient}) : quotient;
  return written.Matches(SkipLayoutAndCasts(update.input(1))) ? Origin(biased).node : nullptr;
}

// The variable that a plain update writes; a constant, if the graph was frozen with its updates in it.
const Node* TargetOf(const Node& update) {
  if (!update.op().starts_with("Assign") || update.num_inputs() != 2) return nullptr;
  const Value target = Origin(update.input(0));
  return (IsVariable(*target.node) || target.constant() != nullptr) && target.shape().rank() != 0 ? target.node
                                                                                                  : nullptr;
}

// tf.contrib.quantize multiplies the batch's variance by (n - 1) / n, which does not apply to the stored one.
void DropBesselFactors(Graph& graph, Value variance) {
  Value count;
  const Pattern factor = m::Op({"RealDiv"}, {m::Op({"Sub"}, {m::Any(&count), m::ScalarNear(1)}), m::Same(&count)});
  for (const Node* reader : variance.readers()) {
    if (m::Mul(m::Same(&variance), factor).Matches(*reader))
      MakeIdentity(graph, *reader, variance, reader->attr<DType>("T"));
  }
}

std::vector<const Node*> UseInFusedNorms(Graph& graph, const std::vector<MovingAverage>& averages) {
  NodeMap<std::array<const Node*, 3>> stored(graph);
  std::vector<const Node*> changed;
  for (const MovingAverage& average : averages) {
    const Value statistic = StatisticBehind(average.statistic);
    if (!statistic || !IsFusedStatistic(statistic)) continue;
    const Node& norm = *statistic.node;
    stored[norm][statistic.port] = average.variable;
    if (stored[norm][1] == nullptr || stored[norm][2] == nullptr) continue;
    DropBesselFactors(graph, norm.output(2));
    for (const int port : {1, 2}) {
      graph.SetInput(norm, 2 + port, stored[norm][port]->output());
      graph.ReplaceUses(norm.output(port), stored[norm][port]->output());
    }
    graph.SetAttr(norm, "is_training", false);
    graph.EraseAttr(norm, "exponential_avg_factor");
    changed.push_back(&norm);
  }
  return changed;
}

// The layer may read the statistic in another shape than the update does, so it is replaced where it is computed.
void UseInUnfusedNorm(Graph& graph, Value statistic, const MovingAverage& average) {
  Value stored = average.variable->output();
  if (!statistic.shape().is_static()) {
    graph.ReplaceUses(SkipIdentities(average.statistic), stored);
    return;
  }
  const std::string& name = statistic.node->name();
  const DType dtype = stored.dtype();
  if (statistic.shape() != stored.shape()) {
    stored = AddOp(graph, name + "/stored", "Reshape",
                   {stored, AddIndices(graph, name + "/shape", statistic.shape().dims())},
                   {{"T", dtype}, {"Tshape", DType::kInt32}});
  }
  if (statistic.dtype() != dtype) stored = AddCast(graph, name + "/cast", stored, dtype, statistic.dtype());
  const std::vector<TensorType> types = {statistic.type()};
  MakeIdentity(graph, *statistic.node, stored, statistic.dtype());
  graph.SetOutputTypes(*statistic.node, types);
}

// The Mean that makes a variance of a difference, in either spelling of tf.nn.moments; else null.
const Node* MeanOfSquares(const Node& difference) {
  const Node* squares = difference.Is("SquaredDifference") ? &difference : nullptr;
  for (const Node* reader : difference.output().readers()) {
    if (difference.Is("Sub") && reader->Is("Square")) squares = reader;
  }
  const Node* mean = squares ? squares->output().sole_reader() : nullptr;
  return mean != nullptr && mean->Is("Mean") ? mean : nullptr;
}

}  // namespace

std::vector<MovingAverage> FindMovingAverages(const Graph& graph) {
  const NodeSet from_data = ValueDescendants(
      graph, NodesWhere(graph, [](const Node& node) { return IsPlaceholder(node) || IsRandom(node); }));
  std::vector<MovingAverage> averages;
  NodeMap<const Node*> debiased(graph);
  for (const Node* update : graph.nodes()) {
    const Node* variable = TargetOf(*update);
    if (variable == nullptr) continue;
    Value read;
    const Pattern statistic = m::Any(&read).Where([&](Value value) {
      const Value source = StatisticBehind(value);
      const int64_t size = source ? source.shape().num_elements() : 0;
      return source && from_data[*source.node] && IsReductionWithin(source, 2) &&
             Compatible(size, variable->output().shape().num_elements());
    });
    if (Averages(*update, *variable, statistic)) {
      averages.push_back({variable, read, StatisticBehind(read).node->name()});
    } else if (const Node* biased = BiasedSource(*update, *variable)) {
      debiased[*biased] = variable;
    }
  }
  for (MovingAverage& average : averages) {
    if (debiased[*average.variable] != nullptr) average.variable = debiased[*average.variable];
  }
  return averages;
}

std::vector<const Node*> UseMovingAverages(Graph& graph, const std::vector<MovingAverage>& all) {
  std::vector<MovingAverage> averages = all;
  std::erase_if(averages, [](const MovingAverage& average) { return average.statistic.node->is_removed(); });
  std::vector<const Node*> changed = UseInFusedNorms(graph, averages);
  for (const MovingAverage& average : averages) {
    const Value statistic = StatisticBehind(average.statistic);
    if (!statistic || IsFusedStatistic(statistic) || !IsReductionWithin(statistic, 2)) continue;
    UseInUnfusedNorm(graph, statistic, average);
    changed.push_back(statistic.node);
  }
  return changed;
}

absl::Status CheckVariancesAreStored(const std::vector<MovingAverage>& averages) {
  for (const MovingAverage& average : averages) {
    for (const Use& use : UsesOfCopies(*average.variable)) {
      const Node* next = MeanOfSquares(*use.reader);
      if (next == nullptr) continue;
      return Unsupported(
          "%s is a variance of the batch that no variable averages, as in batch renormalization; build the graph with "
          "training=False, and give it this checkpoint",
          next->label());
    }
  }
  return absl::OkStatus();
}

}  // namespace quantize::inference
