// Our executor cannot vouch for itself, so these tests compare with what TensorFlow computed for the example.

#include <cmath>
#include <filesystem>

#include "passes/quantize.h"
#include "passes/registry.h"
#include "passes/samples/labels.h"
#include "rewriter/formats/npy.h"
#include "rewriter/runtime/executor.h"
#include "tests/support/status_matchers.h"

namespace quantize {
namespace {

std::filesystem::path ExampleFile(const char* name) {
  return std::filesystem::path(QUANTIZE_GOLDEN_GRAPHS) / "example" / name;
}

absl::StatusOr<Tensor> ConvertAndPredict(Target target) {
  ASSIGN_OR_RETURN(const Model model, ReadModel(ExampleFile("graph.pbtxt")));
  QuantizeOptions options{.target = target};
  options.calibration = [](const auto& inputs) { return OpenDataset(ExampleFile("samples.npy"), inputs); };
  ASSIGN_OR_RETURN(const Quantized quantized, Quantize(model, options));
  ASSIGN_OR_RETURN(Graph graph, ParseGraph(quantized.bytes));
  PassContext context;
  RETURN_IF_ERROR(RunPipeline({}, graph, context));
  ASSIGN_OR_RETURN(const Value output, graph.FindValue("probabilities"));
  ASSIGN_OR_RETURN(const std::unique_ptr<Executor> engine, CreateEngine(graph, {.fetches = {output}}));
  ASSIGN_OR_RETURN(const Tensor samples, ReadNpy(ExampleFile("samples.npy")));
  ASSIGN_OR_RETURN(const std::vector<Tensor> results, engine->Run({&samples, 1}));
  return results.front();
}

TEST(ExampleTest, FloatGraphMatchesTensorFlow) {
  ASSERT_OK_AND_ASSIGN(const Tensor expected, ReadNpy(ExampleFile("probabilities.npy")));
  ASSERT_OK_AND_ASSIGN(const Tensor actual, ConvertAndPredict(Target::kFloat));
  EXPECT_THAT(actual.ToFloats(), testing::Pointwise(testing::FloatNear(1e-5f), expected.ToFloats()));
}

TEST(ExampleTest, EightbitGraphStaysCloseToTensorFlow) {
  ASSERT_OK_AND_ASSIGN(const Tensor expected, ReadNpy(ExampleFile("probabilities.npy")));
  ASSERT_OK_AND_ASSIGN(const Tensor actual, ConvertAndPredict(Target::kEightbit));
  EXPECT_THAT(actual.ToFloats(), testing::Pointwise(testing::FloatNear(0.03f), expected.ToFloats()));
  EXPECT_EQ(ClassesOf(actual), ClassesOf(expected));
}

}  // namespace
}  // namespace quantize
