// Judges the ops on what TensorFlow was recorded to compute.

#include <cmath>
#include <cstdlib>
#include <set>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/match.h"
#include "rewriter/ops/ops.h"
#include "rewriter/runtime/executor.h"
#include "tests/support/recorded_ops.h"
#include "tests/support/spoiler.h"

namespace quantize {
namespace {

bool Describes(const TensorType& type, const Tensor& tensor) {
  const Ints values = type.elements.empty() ? Ints() : tensor.ToInts();
  const auto fits = [](const std::optional<int64_t>& element, int64_t value) {
    return element.value_or(value) == value;
  };
  return type.dtype == tensor.dtype() && Unify(type.shape, tensor.dims()) &&
         std::equal(type.elements.begin(), type.elements.end(), values.begin(), values.end(), fits);
}

// Watches every value that a node reads.
void WatchAll(const Graph& graph, ExecutorOptions& options) {
  for (const Node* node : graph.nodes()) options.watched.append_range(node->inputs());
}

class RecordedTest : public testing::TestWithParam<std::string> {};

TEST_P(RecordedTest, EvaluatesAsTensorFlowDoes) {
  ASSERT_OK_AND_ASSIGN(Graph graph, LoadCases(GetParam()));
  const Prepared prepared = Prepare(graph, Knowledge::kStaticShapes);
  ASSERT_OK(InferTypes(graph));
  ASSERT_OK_AND_ASSIGN(const auto executor, CreateReferenceExecutor(graph, prepared.options));
  ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> results, executor->Run(prepared.feeds));
  ASSERT_GT(results.size(), 20);
  for (size_t i = 0; i < results.size(); ++i) {
    const Node& expected = *prepared.expectations[i];
    const Value value = prepared.options.fetches[i];
    EXPECT_TRUE(Agree(results[i], expected.attr<Tensor>("value"), expected.attr<float>("_tolerance"))) << value.name();
    EXPECT_TRUE(Unify(value.shape(), expected.attr<Shape>("_shape")) == value.shape())
        << value.name() << " is inferred as " << ToString(value.shape()) << ", but TensorFlow knows "
        << ToString(expected.attr<Shape>("_shape"));
  }
}

TEST_P(RecordedTest, InfersOnlyWhatIsTrue) {
  using enum Knowledge;
  for (const Knowledge knowledge : {kStaticShapes, kFreeBatch, kRanks, kNothing, kNoParameters}) {
    SCOPED_TRACE(static_cast<int>(knowledge));
    ASSERT_OK_AND_ASSIGN(Graph graph, LoadCases(GetParam()));
    Prepared prepared = Prepare(graph, knowledge);
    ASSERT_OK(InferTypes(graph));
    prepared.options.watched = prepared.options.fetches;
    WatchAll(graph, prepared.options);
    ASSERT_OK_AND_ASSIGN(const auto executor, CreateReferenceExecutor(graph, prepared.options));
    ASSERT_OK(executor->Run(prepared.feeds, [&](int index, const Tensor& tensor) {
      const Value value = prepared.options.watched[index];
      EXPECT_TRUE(Describes(value.type(), tensor))
          << value.name() << " is inferred as " << ToString(value.type()) << ", but is " << ToString(tensor.dims());
    }));
  }
}

// A spoiled node is refused by name, or else inference and evaluation still agree on it.
void CheckSpoiled(const NodeInfo& info, const std::vector<Tensor>& inputs, int& refusals) {
  Graph graph;
  std::vector<Value> constants;
  for (const Tensor& input : inputs) constants.push_back(graph.AddConst("input", input).output());
  const Node& node = graph.Add(info, constants);
  const absl::Status inferred = InferTypes(graph);
  const absl::StatusOr<std::vector<Tensor>> outputs = Evaluate(node, inputs);
  if (!outputs.ok()) {
    ++refusals;
    EXPECT_THAT(ErrorOf(outputs), testing::HasSubstr(node.name()));
    return;
  }
  ASSERT_OK(inferred);
  ASSERT_EQ(outputs->size(), node.output_types().size()) << node.label();
  for (int port = 0; port < std::ssize(*outputs); ++port) {
    EXPECT_TRUE(Describes(node.output(port).type(), (*outputs)[port])) << node.label() << " port " << port;
  }
}

TEST_P(RecordedTest, SurvivesMalformedNodes) {
  constexpr int kTrialsPerOp = 200;
  ASSERT_OK_AND_ASSIGN(Graph graph, LoadCases(GetParam()));
  Prepared prepared = Prepare(graph, Knowledge::kStaticShapes);
  WatchAll(graph, prepared.options);
  absl::flat_hash_map<Value, Tensor> tensors;
  std::vector<Tensor> spares;
  ASSERT_OK_AND_ASSIGN(const auto executor, CreateReferenceExecutor(graph, prepared.options));
  ASSERT_OK(executor->Run(prepared.feeds, [&](int index, const Tensor& tensor) {
    tensors[prepared.options.watched[index]] = spares.emplace_back(tensor);
  }));
  Spoiler spoiler(std::move(spares));
  std::set<std::string> tried;
  int refusals = 0;
  for (const Node* node : graph.nodes()) {
    const auto ran = [&](Value input) { return tensors.contains(input); };
    if (!TraitsOf(*node).evaluable || node->Is("PlaceholderWithDefault") ||
        !std::all_of(node->inputs().begin(), node->inputs().end(), ran) || !tried.insert(node->op()).second) {
      continue;
    }
    for (int trial = 0; trial < kTrialsPerOp; ++trial) {
      NodeInfo info = node->info();
      std::vector<Tensor> inputs;
      for (const Value input : node->inputs()) inputs.push_back(tensors[input]);
      for (int i = 0; i <= trial % 2; ++i) spoiler.Spoil(info.attrs, inputs);
      CheckSpoiled(info, inputs, refusals);
    }
  }
  EXPECT_GT(refusals, 10 * std::ssize(tried));
}

INSTANTIATE_TEST_SUITE_P(Ops, RecordedTest, testing::Values("array", "flow", "math", "network", "quantized"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace quantize
