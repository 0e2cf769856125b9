// Fresh moving statistics are 0 and 1 whatever the weights, and activations then vanish or explode with depth. One run
// of a copy of the graph, in which each BatchNorm computes its statistics from the batch, gives values that fit.
#include "passes/inference/data_flow.h"
#include "passes/inference/scopes.h"
#include "passes/inference/steps.h"
#include "passes/samples/batches.h"
#include "passes/samples/synthetic.h"
#include "rewriter/graph/matcher.h"
#include "rewriter/ops/ops.h"
#include "rewriter/runtime/executor.h"

namespace quantize::inference {
namespace {

struct Norm {
  Value x;
  Value mean;
  Value variance;
  // Counted from the end.
  int channel_axis = -1;
};

// tf.nn.batch_normalization: x * scale + (beta - mean * scale), where scale = Rsqrt(variance + epsilon) * gamma.
std::optional<Norm> MatchNorm(const Node& node) {
  if (IsFusedBatchNorm(node)) {
    const bool channels_first = node.attr<std::string>("data_format").starts_with("NC");
    return Norm{node.input(0), node.input(3), node.input(4), channels_first ? 1 - node.input(0).shape().rank() : -1};
  }
  Norm norm;
  Value scale;
  const auto stored = [](Value* value) {
    return m::Any(value).Where([](Value v) { return SkipLayoutAndCasts(v).shape().rank() > 0; });
  };
  const Pattern root = m::Op({"Rsqrt"}, {m::Add(stored(&norm.variance), m::Any())});
  const Pattern scaled = m::Mul(m::Any(&norm.x), m::AnyOf({root, m::Mul(root, m::Any())}).Bind(&scale));
  const Pattern shift = m::AnyOf({m::Op({"Sub"}, {m::Any(), m::Mul(m::Any(&norm.mean), m::Same(&scale))}),
                                  m::Mul(m::Op({"Neg"}, {m::Any(&norm.mean)}), m::Same(&scale))});
  if (!m::Add(scaled, shift).Matches(node)) return std::nullopt;
  while (norm.mean.shape().dim(norm.channel_axis) == 1 && -norm.channel_axis < norm.mean.shape().rank())
    --norm.channel_axis;
  return norm;
}

// Puts the statistics of `x` in place of the constants `mean` and `variance`, and returns them.
std::vector<Value> MeasureInPlace(Graph& graph, const Norm& norm, const Node& mean, const Node& variance) {
  const int rank = norm.x.shape().rank();
  Ints axes;
  for (int axis = 0; axis < rank; ++axis) {
    if (axis != rank + norm.channel_axis) axes.push_back(axis);
  }
  const auto average = [&](Value x) {
    return AddOp(graph, "settle/Mean", "Mean", {x, AddIndices(graph, "settle/axes", axes)},
                 {{"T", DType::kFloat}, {"Tidx", DType::kInt32}, {"keep_dims", true}});
  };
  const auto replace = [&](const Node& constant, Value measured) {
    const Value shape = AddIndices(graph, "settle/shape", constant.output().shape().dims());
    graph.Redefine(constant, "Reshape", {{"T", DType::kFloat}, {"Tshape", DType::kInt32}}, {measured, shape});
    return constant.output();
  };
  const Value center = average(norm.x);
  const Value squares = AddOp(graph, "settle/squares", "SquaredDifference", {norm.x, center}, {{"T", DType::kFloat}});
  return {replace(mean, center), replace(variance, average(squares))};
}

absl::StatusOr<std::vector<Tensor>> SyntheticBatch(const Graph& graph) {
  constexpr int64_t kSamples = 16;
  ASSIGN_OR_RETURN(const std::unique_ptr<Dataset> data, SyntheticDataset(graph, kSamples));
  ASSIGN_OR_RETURN(Batch batch, ReadBatch(graph, *data, 0, kSamples));
  return std::move(batch.feeds);
}

}  // namespace

absl::Status SettleStatistics(Graph& graph, const std::vector<std::string>& variables, const BatchSource& source,
                              Notes& notes) {
  Graph copy = graph.Clone();
  NodeSet unsettled(copy);
  for (const std::string& name : variables) {
    if (const Node* node = copy.Find(name)) unsettled[*node] = node->output().dtype() == DType::kFloat;
  }
  const Scopes scopes(copy);
  ExecutorOptions options{.threads = 0};
  for (const Node* node : TopologicalOrder(copy)) {
    const std::optional<Norm> norm = MatchNorm(*node);
    if (!norm || scopes.Of(*node).depth > 0 || norm->x.shape().rank() < 2) continue;
    const Node& mean = *SkipLayoutAndCasts(norm->mean).node;
    const Node& variance = *SkipLayoutAndCasts(norm->variance).node;
    if (!std::exchange(unsettled[mean], false) || !std::exchange(unsettled[variance], false)) continue;
    for (const Value measured : MeasureInPlace(copy, *norm, mean, variance)) options.fetches.push_back(measured);
  }
  if (options.fetches.empty()) return absl::OkStatus();
  RETURN_IF_ERROR(InferTypes(copy));
  ASSIGN_OR_RETURN(const std::vector<Tensor> batch, source ? source(graph) : SyntheticBatch(graph));
  ASSIGN_OR_RETURN(const std::unique_ptr<Executor> executor, CreateReferenceExecutor(copy, options));
  ASSIGN_OR_RETURN(const std::vector<Tensor> measured, executor->Run(batch));
  for (size_t i = 0; i < measured.size(); ++i)
    MakeConst(graph, *graph.Find(options.fetches[i].node->name()), measured[i]);
  notes.push_back(absl::StrFormat("Settled the statistics of %d BatchNorms on %s.", measured.size() / 2,
                                  source ? "one batch of the samples" : "synthetic samples"));
  return absl::OkStatus();
}

}  // namespace quantize::inference
