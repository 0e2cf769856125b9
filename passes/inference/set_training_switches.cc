// A condition is a training switch if no data flows into it and its two sides differ as training and inference do: one
// draws random numbers, updates variables, or normalizes with the batch where the other reads stored statistics.
// Failing that, one that chooses between x and FakeQuant(x) delays quantization, and is set to quantize.
#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "passes/inference/data_flow.h"
#include "passes/inference/scopes.h"
#include "passes/inference/steps.h"

namespace quantize::inference {
namespace {

// Each count is by the value of the condition.
struct Evidence {
  const Node* condition = nullptr;
  DType dtype = DType::kBool;
  std::array<int, 2> trains = {};
  std::array<int, 2> batch_norms = {};
  std::array<int, 2> stored_norms = {};
  std::array<int, 2> quantizes = {};

  std::optional<bool> InferenceValue() const {
    const auto weight = [&](int side) { return trains[side] + std::min(batch_norms[side], stored_norms[1 - side]); };
    if (weight(0) != weight(1)) return weight(0) > weight(1);
    if (quantizes[0] != quantizes[1]) return quantizes[1] > quantizes[0];
    return std::nullopt;
  }
};

// The value that a condition has where something runs.
struct Side {
  Evidence* evidence = nullptr;
  int value = 0;
};

bool CarriesData(const Graph& graph, const Node& node) {
  if (!IsPlaceholder(node)) {
    return IsRandom(node) || IsLoopMerge(node) || node.op().starts_with("Decode") || node.op().starts_with("Parse");
  }
  const Shape& shape = node.output().shape();
  const bool is_flag =
      shape.rank() == 0 || (!IsFloating(node.output().dtype()) && (!shape.has_rank() || shape.num_elements() == 1));
  return !is_flag || std::ranges::contains(graph.inputs(), &node);
}

class Ballot {
 public:
  explicit Ballot(const Graph& graph)
      : scopes_(graph),
        from_data_(Descendants(graph, NodesWhere(graph, [&](const Node& node) { return CarriesData(graph, node); }))) {
    for (const Node* node : graph.nodes()) Count(*node);
  }

  const std::map<int, Evidence>& conditions() const { return conditions_; }

 private:
  void Count(const Node& node) {
    if (SelectsAsWhole(node)) {
      Compare(SideOf(node.input(0), 1), node.input(1), node.input(2));
      Compare(SideOf(node.input(0), 0), node.input(2), node.input(1));
    } else if (node.Is("Merge") && node.num_inputs() == 2 && !IsLoopMerge(node)) {
      for (const int i : {0, 1}) Compare(SideOf(scopes_.Of(node.input(i))), node.input(i), node.input(1 - i));
    } else if (IsRandom(node) || IsUpdate(node) || IsFusedBatchNorm(node)) {
      const Side side = InnermostSide(node);
      if (side.evidence == nullptr) return;
      Evidence& evidence = *side.evidence;
      ++(!IsFusedBatchNorm(node)     ? evidence.trains
         : UsesBatchStatistics(node) ? evidence.batch_norms
                                     : evidence.stored_norms)[side.value];
    }
  }

  // `chosen` is the result on that side, and `other` on the opposite one. Either may be computed before the choice.
  void Compare(Side side, Value chosen, Value other) {
    if (side.evidence == nullptr) return;
    const std::set<int> mine = TrainingOpsBehind(chosen);
    const std::set<int> theirs = TrainingOpsBehind(other);
    if (!std::includes(theirs.begin(), theirs.end(), mine.begin(), mine.end())) ++side.evidence->trains[side.value];
    const Node& last = *SkipLayoutAndCasts(chosen).node;
    if (IsQuantizer(last) && SkipLayoutAndCasts(last.input(0)) == SkipLayoutAndCasts(other)) {
      ++side.evidence->quantizes[side.value];
    }
  }

  bool ReducesBatch(const Node& node) {
    const std::optional<Tensor> axes = node.IsAnyOf({"Mean", "Sum"}) ? evaluator_.Find(node.input(1)) : std::nullopt;
    const Ints list = axes ? axes->ToInts() : Ints();
    return std::ranges::contains(list, 0) && node.output().shape().rank() != 0;
  }

  // The ids of the random numbers and batch statistics from which a few elementwise steps lead to `value`.
  std::set<int> TrainingOpsBehind(Value value) {
    constexpr size_t kMostVisited = 48;
    std::set<int> found;
    std::vector<Value> queue = {value};
    for (size_t next = 0; next < std::min(queue.size(), kMostVisited); ++next) {
      const Node& node = *SkipLayoutAndCasts(queue[next]).node;
      if (IsRandom(node) || ReducesBatch(node) || (UsesBatchStatistics(node) && !IsLayerNorm(node))) {
        found.insert(node.id());
      } else if (node.IsAnyOf(
                     {"Add", "AddV2", "Sub", "Neg", "Mul", "RealDiv", "Rsqrt", "Sqrt", "Floor", "GreaterEqual"})) {
        queue.append_range(node.inputs());
      }
    }
    return found;
  }

  Side InnermostSide(const Node& node) {
    for (const Scope* scope = &scopes_.Of(node); scope != nullptr; scope = scope->parent) {
      if (const Side side = SideOf(*scope); side.evidence != nullptr) return side;
    }
    return {};
  }

  Side SideOf(const Scope& scope) {
    return scope.is_branch() ? SideOf(scope.pivot.node->input(1), scope.pivot.port) : Side();
  }

  Side SideOf(Value predicate, int value) {
    DType dtype = DType::kBool;
    predicate = Origin(predicate);
    while (predicate && predicate.node->IsAnyOf({"LogicalNot", "Cast", "Squeeze", "Reshape"})) {
      if (predicate.node->Is("LogicalNot")) value = 1 - value;
      if (predicate.node->Is("Cast")) dtype = predicate.node->attr<DType>("SrcT");
      predicate = Origin(predicate.node->input(0));
    }
    if (!predicate || predicate.port != 0 || from_data_[*predicate.node] || SizeOf(dtype) == 0) return {};
    return {&conditions_.try_emplace(predicate.node->id(), Evidence{predicate.node, dtype}).first->second, value};
  }

  Scopes scopes_;
  Evaluator evaluator_;
  NodeSet from_data_;
  std::map<int, Evidence> conditions_;
};

}  // namespace

SwitchResult SetTrainingSwitches(Graph& graph, const NodeSet& pinned, Notes& notes) {
  const Ballot ballot(graph);
  const NodeSet from_user = Descendants(graph, NodesWhere(graph, [&](const Node& node) { return pinned[node]; }));
  Evaluator evaluator;
  SwitchResult result;
  int delays = 0;
  for (const auto& [id, evidence] : ballot.conditions()) {
    const Node& condition = *evidence.condition;
    const std::optional<bool> value = evidence.InferenceValue();
    if (!value) continue;
    const std::optional<float> current = evaluator.FindScalar(condition.output());
    if (current && from_user[condition]) {
      result.by_user =
          std::max(result.by_user, (*current != 0) == *value ? SwitchChoice::kInference : SwitchChoice::kTraining);
      continue;
    }
    if (current && (*current != 0) == *value) continue;
    if (condition.num_inputs() == 0 || condition.Is("PlaceholderWithDefault")) {
      notes.push_back(
          absl::StrFormat("Set the training switch '%s' to %s.", condition.name(), *value ? "true" : "false"));
    } else if (evidence.quantizes[*value] > 0) {
      ++delays;
    }
    const Shape& shape = condition.output().shape();
    MakeConst(graph, condition, Filled(evidence.dtype, shape.num_elements() == 1 ? shape.dims() : Dims(), *value));
    result.changed = true;
  }
  if (delays > 0) notes.push_back("Turned on the quantizers that training delays.");
  return result;
}

}  // namespace quantize::inference
