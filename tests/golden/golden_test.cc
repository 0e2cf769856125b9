// A case is a folder in golden_graphs/; docs/testing.md describes its files. UPDATE_GOLDENS=1 rewrites expected.txt.

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <random>

#include "passes/golden_matchers.h"
#include "passes/registry.h"
#include "rewriter/formats/files.h"
#include "rewriter/graph/printer.h"
#include "rewriter/runtime/executor.h"
#include "tests/support/status_matchers.h"

namespace quantize {
namespace {

namespace fs = std::filesystem;

// The largest error, as a share of the largest expected value.
constexpr float kFloatTolerance = 1e-5f;
constexpr float kEightbitTolerance = 0.02f;

std::vector<std::string> FindCases() {
  std::vector<std::string> names;
  for (const fs::directory_entry& entry : fs::directory_iterator(QUANTIZE_GOLDEN_GRAPHS)) {
    if (fs::exists(entry.path() / "pipeline.txt")) names.push_back(entry.path().filename());
  }
  std::sort(names.begin(), names.end());
  return names;
}

absl::StatusOr<Graph> Load(const fs::path& path) {
  ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  ASSIGN_OR_RETURN(Graph graph, ParseGraph(text));
  PassContext context;
  RETURN_IF_ERROR(RunPipeline({}, graph, context));
  return graph;
}

// Two rounds differ in every open size, odd and even, and take both sides of a condition.
Tensor SeededInput(const TensorType& type, int round, std::mt19937& random) {
  Dims dims = type.shape.has_rank() ? type.shape.dims() : Dims{2, 3, 4};
  for (int axis = 0; axis < std::ssize(dims); ++axis) {
    if (dims[axis] == kUnknownDim) dims[axis] = (axis == 0 ? 2 : 5 + axis) + round;
  }
  Tensor tensor(DType::kFloat, dims);
  for (float& value : tensor.mutable_floats()) {
    value = type.dtype == DType::kBool ? static_cast<float>(round) : static_cast<float>(random() % 4001) / 1001 - 2;
  }
  return tensor.CastTo(type.dtype);
}

absl::StatusOr<std::vector<Tensor>> Compute(const Graph& graph, std::span<const Tensor> feeds) {
  ASSIGN_OR_RETURN(const std::unique_ptr<Executor> executor, CreateReferenceExecutor(graph));
  return executor->Run(feeds);
}

void ExpectClose(const Tensor& actual, const Tensor& expected, float tolerance) {
  ASSERT_EQ(actual.dtype(), expected.dtype());
  ASSERT_EQ(actual.dims(), expected.dims());
  float largest = 0;
  for (const float value : expected.ToFloats()) largest = std::max(largest, std::abs(value));
  EXPECT_GT(largest, 0) << "a result of zeros shows nothing";
  EXPECT_THAT(actual.ToFloats(), testing::Pointwise(testing::FloatNear(tolerance * largest), expected.ToFloats()));
}

class GoldenTest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    ASSERT_OK_AND_ASSIGN(const std::string text, ReadFile(folder_ / "pipeline.txt"));
    ASSERT_OK_AND_ASSIGN(pipeline_, ParsePipeline(text));
    if (fs::exists(folder_ / "ranges.json")) {
      ASSERT_OK_AND_ASSIGN(data_.fit.pinned_ranges, ReadRanges(folder_ / "ranges.json"));
    }
    data_.fit.effort = Effort::kFast;
    ASSERT_OK_AND_ASSIGN(result_, Load(folder_ / "input.pbtxt"));
    ASSERT_OK(RunPipeline(pipeline_, result_, context_, data_));
  }

  bool Runs(absl::string_view pass) const { return std::count(pipeline_.begin(), pipeline_.end(), pass) > 0; }

  const fs::path folder_ = fs::path(QUANTIZE_GOLDEN_GRAPHS) / GetParam();
  Pipeline pipeline_;
  PipelineData data_;
  PassContext context_;
  Graph result_;
};

TEST_P(GoldenTest, RewritesAsRecorded) {
  std::string text = PrintGraph(result_);
  for (const Remark& remark : context_.declined) {
    absl::StrAppend(&text, "# ", remark.pass, " declined ", remark.node, ": ", remark.reason, "\n");
  }
  EXPECT_THAT(Listing{text}, MatchesGolden(folder_ / "expected.txt", {.diff = {.strict = true}}));
}

TEST_P(GoldenTest, ComputesTheSame) {
  const bool has_reference = fs::exists(folder_ / "reference.pbtxt");
  ASSERT_OK_AND_ASSIGN(const Graph reference, Load(folder_ / (has_reference ? "reference.pbtxt" : "input.pbtxt")));
  const float tolerance = Runs("insert_fake_quant") || Runs("lower_eightbit") || Runs("lower_classic")
                              ? kEightbitTolerance
                              : kFloatTolerance;
  std::mt19937 random;
  for (int round = 0; round < 2; ++round) {
    std::vector<Tensor> feeds;
    for (const Node* input : reference.inputs()) feeds.push_back(SeededInput(input->output().type(), round, random));
    ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> expected, Compute(reference, feeds));
    ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> actual, Compute(result_, feeds));
    ASSERT_EQ(actual.size(), expected.size());
    for (size_t i = 0; i < actual.size(); ++i) {
      SCOPED_TRACE(reference.outputs()[i].name);
      ExpectClose(actual[i], expected[i], tolerance);
    }
  }
}

// Each stage undoes some work of the others on purpose, so of several stages only the last is repeated.
TEST_P(GoldenTest, FindsNothingToDoASecondTime) {
  const bool has_stages = Runs("lower_eightbit") || Runs("make_portable");
  const std::string first = PrintGraph(result_);
  ASSERT_OK(RunPipeline(has_stages ? Pipeline{pipeline_.back()} : pipeline_, result_, context_, data_));
  EXPECT_EQ(PrintGraph(result_), first);
}

INSTANTIATE_TEST_SUITE_P(All, GoldenTest, testing::ValuesIn(FindCases()), [](const auto& info) { return info.param; });

}  // namespace
}  // namespace quantize
