#include "tests/property/random_graph.h"

#include <cmath>

#include "absl/strings/match.h"
#include "passes/registry.h"
#include "rewriter/graph/traversal.h"
#include "rewriter/ops/ops.h"
#include "rewriter/runtime/executor.h"
#include "tests/property/builder.h"
#include "tests/support/status_matchers.h"

namespace quantize::property {
namespace {

constexpr int kProducerOfTensorFlow2 = 175;
constexpr int64_t kMostElements = 1500;
constexpr float kLargestActivation = 100;

void AddInputs(Builder& b, std::vector<Trial>& trials) {
  Dims dims = b.Pick<Dims>({{b.Int(1, 8), b.Int(1, 8), b.Int(1, 4)},
                            {b.Int(4, 7), b.Int(4, 7), b.Int(2, 4)},
                            {4, 4, b.Pick({3, 4, 8, 16})},
                            {6, 6, 2},
                            {b.Int(1, 7), b.Int(1, 6)},
                            {b.Int(1, 9)}});
  dims.insert(dims.begin(), b.OneIn(4) ? b.Int(1, 2) : kUnknownDim);
  if (dims.size() == 4 && b.OneIn(8) && dims[0] != 2) dims[1] = dims[2] = kUnknownDim;
  std::vector<const Node*> inputs;
  for (int count = b.OneIn(8) ? 2 : 1; count > 0; --count) {
    b.earlier.push_back(b.Op("Placeholder", {}, {{"dtype", DType::kFloat}, {"shape", Shape(dims)}}));
    inputs.push_back(b.earlier.back().node);
    for (int round = 0; round < 2; ++round) {
      Dims sizes = dims;
      for (int axis = 0; axis < std::ssize(dims); ++axis) {
        if (dims[axis] == kUnknownDim) sizes[axis] = (axis == 0 ? 1 : 3 + axis) + round;
      }
      trials[round].feeds.push_back(b.Uniform(sizes, -2, 2));
    }
  }
  if (b.OneIn(3)) {
    b.flag = b.Op("Placeholder", {}, {{"dtype", DType::kBool}, {"shape", Shape::Scalar()}});
    inputs.push_back(b.flag.node);
    for (int round = 0; round < 2; ++round) trials[round].feeds.push_back(Tensor::Scalar(round == 1));
  }
  b.graph.SetInputs(inputs);
}

// Whether float rounding could move an element to another code of a quantizer that reads it.
bool IsNearTie(Value value, const Tensor& tensor) {
  for (const Node* reader : value.readers()) {
    if (!absl::StartsWith(reader->op(), "FakeQuant") || reader->input(0) != value) continue;
    std::vector<Tensor> below = {tensor.Clone()}, above = {tensor.Clone()};
    for (float& element : below[0].mutable_floats()) element -= 1e-5F;
    for (float& element : above[0].mutable_floats()) element += 1e-5F;
    for (int i = 1; i < reader->num_inputs(); ++i) {
      const Value bound = reader->input(i).node->Is("Enter") ? reader->input(i).node->input(0) : reader->input(i);
      below.push_back(above.emplace_back(*bound.constant()));
    }
    if (Evaluate(*reader, below).value() != Evaluate(*reader, above).value()) return true;
  }
  return false;
}

// Fills in the trials. Returns false if the graph does not run, or is too large or too delicate to be compared.
bool RunTrials(Graph& graph, const std::vector<Value>& fetches, std::vector<Trial>& trials) {
  if (!InferTypes(graph).ok()) return false;
  ExecutorOptions options = {.fetches = fetches};
  const NodeSet is_activation = Descendants(graph, graph.inputs());
  for (const Node* node : AncestorsInOrder(graph, NodesOf(fetches))) {
    if (is_activation[*node] && node->output().dtype() == DType::kFloat) options.watched.push_back(node->output());
  }
  const auto executor = CreateReferenceExecutor(graph, options);
  if (!executor.ok()) return false;
  bool is_fit = true;
  for (Trial& trial : trials) {
    trial.peak = 0;
    const auto results = (*executor)->Run(trial.feeds, [&](int index, const Tensor& tensor) {
      is_fit &= tensor.size() > 0 && tensor.size() <= kMostElements && !IsNearTie(options.watched[index], tensor);
      for (const float element : tensor.floats()) {
        is_fit &= std::abs(element) <= kLargestActivation;
        trial.peak = std::max(trial.peak, std::abs(element));
      }
    });
    if (!results.ok() || !is_fit) return false;
    trial.results = *results;
  }
  return true;
}

Value NextBlock(Builder& b, Value x) {
  return AnyOf(b.Pick({LayerBlocks(), LayerBlocks(), LayerBlocks(), PointwiseBlocks(), PointwiseBlocks(),
                       PointwiseBlocks(), MovementBlocks(), MovementBlocks(), StructureBlocks()}),
               b, x);
}

}  // namespace

RandomGraph MakeRandomGraph(uint32_t seed) {
  Builder b(seed);
  b.graph.header().producer = kProducerOfTensorFlow2;
  std::vector<Trial> trials(2);
  AddInputs(b, trials);
  const size_t length = b.earlier.size() + b.Int(2, 9);
  while (b.earlier.size() < length) {
    const int first = b.graph.id_limit();
    const bool was_channels_first = b.channels_first;
    const Value y = NextBlock(b, b.earlier.back());
    if (y.shape().rank() > 0 && RunTrials(b.graph, {y}, trials)) {
      b.earlier.push_back(y);
    } else {
      b.RemoveFrom(first);
      b.channels_first = was_channels_first;
      InferTypes(b.graph).IgnoreError();
    }
  }
  std::vector<Output> outputs = {{"y", b.earlier.back()}};
  if (b.OneIn(3)) outputs.push_back({"z", b.earlier[length - b.Int(1, 2)]});
  b.graph.SetOutputs(outputs);
  Prune(b.graph);
  PassContext context;
  EXPECT_OK(RunPipeline({"complete_attributes"}, b.graph, context)) << "seed " << seed;
  EXPECT_TRUE(RunTrials(b.graph, b.graph.output_values(), trials)) << "seed " << seed;
  return {seed, {.path = "random.pb", .graph = std::move(b.graph)}, std::move(trials)};
}

}  // namespace quantize::property
