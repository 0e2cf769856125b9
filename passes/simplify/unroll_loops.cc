// while (i < 3) x = f(x)   =>  f(f(f(x)))                 if the condition depends on constants and known shapes alone
// p ? f(x) : g(x)          =>  SelectV2(p, f(x), g(x))    if both sides have one shape, and neither can fail
//
// The graph is run on symbols, as the executor would run it on tensors. It changes as a whole or not at all.

#include "passes/simplify/unroll_loops.h"

#include <algorithm>

#include "passes/simplify/queries.h"
#include "passes/simplify/unroll/loop_order.h"
#include "passes/simplify/unroll/trace.h"
#include "rewriter/ops/ops.h"

namespace quantize::simplify {
namespace {

constexpr int kMostUnrolledSteps = 500'000;

class Unroller {
 public:
  explicit Unroller(const Graph& graph)
      : graph_(graph), scopes_(graph), order_(OrderLoops(graph, scopes_)), traced_(graph), carried_(graph) {}

  const std::string& culprit() const { return culprit_; }

  absl::StatusOr<Graph> Unroll() {
    RETURN_IF_ERROR(RunSteps(nullptr, "", true));
    Graph& straight = trace_.graph();
    straight.header() = graph_.header();
    std::vector<const Node*> inputs;
    for (const Node* input : graph_.inputs()) inputs.push_back(Of(input->output()).value.node);
    std::vector<Output> outputs;
    for (const Output& output : graph_.outputs()) {
      culprit_ = output.value.node->name();
      if (!Of(output.value).value) return Unsupported("this output is no tensor, or is never computed");
      outputs.push_back({output.name, Of(output.value).value});
    }
    straight.SetInputs(std::move(inputs));
    straight.SetOutputs(std::move(outputs));
    Prune(straight);
    return std::move(straight);
  }

 private:
  Traced Of(Value value) const {
    const std::vector<Traced>& results = traced_[*value.node];
    return value.port < std::ssize(results) ? results[value.port] : Traced();
  }

  absl::Status RunSteps(const Frame* frame, const std::string& suffix, bool is_first) {
    for (const LoopStep& step : order_[frame]) {
      if (step.loop != nullptr) {
        RETURN_IF_ERROR(RunLoop(*step.loop, suffix));
        continue;
      }
      const Node& node = *step.node;
      culprit_ = node.name();
      if (frame != nullptr && ++steps_ > kMostUnrolledSteps)
        return Unsupported("its loop runs too long to be unrolled");
      trace_.MoveTo(node.name() + suffix);
      ASSIGN_OR_RETURN(traced_[node], node.Is("Merge") ? Merge(node, is_first) : Run(node));
    }
    return absl::OkStatus();
  }

  absl::Status RunLoop(const Frame& loop, const std::string& suffix) {
    for (int iteration = 0, alive = 1; alive > 0; ++iteration) {
      RETURN_IF_ERROR(RunSteps(&loop, absl::StrCat(suffix, "/", iteration), iteration == 0));
      alive = 0;
      for (const LoopStep& step : order_[&loop]) {
        if (step.node == nullptr) continue;
        const Traced result = Of(step.node->output());
        if (step.node->Is("NextIteration")) carried_[*step.node] = result;
        if (step.node->Is("LoopCond") && !result.is_dead()) alive += static_cast<int>(Truth(result.value) == true);
      }
    }
    return absl::OkStatus();
  }

  static std::optional<bool> Truth(Value predicate) {
    const Tensor* known = predicate.constant();
    return known != nullptr && known->size() == 1 ? std::optional(known->ToFloats()[0] != 0) : std::nullopt;
  }

  // Whether the node runs here although its branch may not be taken.
  bool IsSpeculative(const Node& node) const {
    const std::vector<Branch>& branches = scopes_.Of(node).branches;
    return std::any_of(branches.begin(), branches.end(),
                       [&](const Branch& b) { return !Truth(Of(b.predicate).value); });
  }

  // Empty for a dead node.
  absl::StatusOr<std::vector<Traced>> Run(const Node& node) {
    std::vector<Traced> inputs;
    for (const Value input : node.inputs()) {
      if (inputs.emplace_back(Of(input)).is_dead()) return std::vector<Traced>();
    }
    for (const Node* control : node.control_inputs()) {
      if (traced_[*control].empty()) return std::vector<Traced>();
    }
    if (node.Is("Switch")) {
      const std::optional<bool> truth = Truth(inputs[1].value);
      return std::vector{truth == true ? Traced() : inputs[0], truth == false ? Traced() : inputs[0]};
    }
    if (node.Is("LoopCond") && !Truth(inputs[0].value)) {
      return Unsupported("its number of iterations is not known; --input-shape fixes the length of a sequence");
    }
    if (node.IsAnyOf({"Enter", "Exit", "NextIteration", "LoopCond", "Identity", "IdentityN"})) return inputs;
    const bool may_fail = node.IsAnyOf({"Gather", "GatherV2", "GatherNd", "Div", "FloorDiv", "FloorMod"});
    if (IsSpeculative(node) && (may_fail || IsContainerOp(node) || !IsPure(node)) &&
        !node.IsAnyOf({"NoOp", "Assert"})) {
      return Unsupported("it cannot run unless its branch is taken");
    }
    if (IsContainerOp(node)) return TraceContainerOp(node, inputs, trace_);
    std::vector<Value> values;
    for (const Traced& input : inputs) {
      if (!values.emplace_back(input.value)) return Unsupported("it reads a whole array or list");
    }
    ASSIGN_OR_RETURN(const std::vector<Value> copies, trace_.Copy(node.info(), std::move(values)));
    std::vector<Traced> results;
    for (const Value copy : copies) results.push_back({copy});
    return results;
  }

  absl::StatusOr<std::vector<Traced>> Merge(const Node& merge, bool is_first) {
    const auto is_back_edge = [](Value input) { return input.node->Is("NextIteration"); };
    const bool repeats = !is_first && std::any_of(merge.inputs().begin(), merge.inputs().end(), is_back_edge);
    std::vector<Value> alive;
    Traced result;
    for (const Value input : merge.inputs()) {
      const Traced traced = is_back_edge(input) ? carried_[*input.node] : Of(input);
      if (is_back_edge(input) != repeats || traced.is_dead()) continue;
      alive.push_back(input);
      result = traced;
    }
    if (alive.empty()) return std::vector<Traced>();
    if (alive.size() > 2 || UsedPorts(merge).size() > 1) return Unsupported("it is no plain conditional");
    if (alive.size() == 2) {
      ASSIGN_OR_RETURN(result.value, Select(alive[0], alive[1]));
    }
    return std::vector{result};
  }

  absl::StatusOr<Value> Select(Value first, Value second) {
    const Value a = Of(first).value;
    const Value b = Of(second).value;
    const Dims& dims = a.shape().dims();
    if (!a || !b || !a.shape().has_rank() || a.shape() != b.shape() ||
        std::count(dims.begin(), dims.end(), kUnknownDim) > 1) {
      return Unsupported("the two sides of its conditional may differ in shape");
    }
    for (const Branch& branch : scopes_.Of(first).branches) {
      const Scope opposite{.branches = {{branch.predicate, 1 - branch.port}}};
      if (!scopes_.Of(second).Implies(opposite)) continue;
      const Value predicate = Of(branch.predicate).value;
      ASSIGN_OR_RETURN(
          const std::vector<Value> chosen,
          trace_.Add("SelectV2", {predicate, branch.port == 1 ? a : b, branch.port == 1 ? b : a}, {{"T", a.dtype()}}));
      return chosen[0];
    }
    return Unsupported("it is no plain conditional");
  }

  const Graph& graph_;
  const Scopes scopes_;
  std::map<const Frame*, std::vector<LoopStep>> order_;
  NodeMap<std::vector<Traced>> traced_;
  // What each NextIteration node hands to the current iteration.
  NodeMap<Traced> carried_;
  Trace trace_;
  int steps_ = 0;
  std::string culprit_;
};

}  // namespace
}  // namespace quantize::simplify

namespace quantize {

absl::StatusOr<bool> UnrollLoops(Graph& graph, PassContext& context) {
  const std::vector<const Node*> nodes = graph.nodes();
  const auto is_flow = [](const Node* node) { return TraitsOf(*node).control_flow || simplify::IsContainerOp(*node); };
  if (std::none_of(nodes.begin(), nodes.end(), is_flow)) return false;
  simplify::Unroller unroller(graph);
  absl::StatusOr<Graph> straight = unroller.Unroll();
  if (!straight.ok()) {
    context.declined.push_back({context.current_pass, unroller.culprit(), std::string(straight.status().message())});
    return false;
  }
  graph = *std::move(straight);
  return true;
}

}  // namespace quantize
