// The public API as a user sees it, and the examples of docs/library.md.

#include <unistd.h>

#include <atomic>
#include <future>
#include <sstream>

// A user's own macro, which must survive the public headers.
#define RETURN_IF_ERROR 42
#include <quantize/testing.h>
static_assert(RETURN_IF_ERROR == 42);
#ifdef ASSIGN_OR_RETURN
#error The public headers leak a macro.
#endif

#include "doc_examples.inc"
#include "rewriter/formats/files.h"
#include "tests/pipeline/network.h"

namespace quantize {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::HasSubstr;

class LibraryTest : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_OK_AND_ASSIGN(model_, ReadModel(example_ / "graph.pbtxt"));
    ASSERT_OK_AND_ASSIGN(samples_, ReadNpy(example_ / "samples.npy"));
    options_.calibration = DataFromPath(example_ / "samples.npy");
    fs::create_directories(folder_);
  }
  void TearDown() override { fs::remove_all(folder_); }

  const fs::path example_ = QUANTIZE_EXAMPLE;
  const fs::path folder_ = fs::path(testing::TempDir()) / absl::StrCat("quantize library ", getpid());
  Model model_;
  Tensor samples_;
  QuantizeOptions options_;
};

TEST_F(LibraryTest, SamplesGiveTheSameBytesFromAnySourceOnConcurrentThreads) {
  ASSERT_OK_AND_ASSIGN(const Quantized expected, Quantize(model_, options_));
  const auto load_pixels = [&](int64_t index) { return samples_.Rows(index, 1).ToFloats(); };
  std::vector<std::future<absl::StatusOr<Quantized>>> results;
  for (const DataSource& source : {DataFromTensors({{"", samples_}}), Pictures(samples_.dim(0), load_pixels)}) {
    results.push_back(
        std::async(std::launch::async, [&, source] { return Quantize(model_, {.calibration = source}); }));
  }
  for (auto& future : results) {
    ASSERT_OK_AND_ASSIGN(const Quantized result, future.get());
    EXPECT_TRUE(result.bytes == expected.bytes);
  }
}

TEST_F(LibraryTest, BadSamplesAreNamed) {
  const auto error_with = [&](const DataSource& source) { return ErrorOf(Quantize(model_, {.calibration = source})); };
  EXPECT_THAT(error_with(Pictures(9, [](int64_t index) { return std::vector<float>(index == 7 ? 1 : 256); })),
              HasSubstr("batch 7: the picture is not 16x16"));
  EXPECT_THAT(error_with(Pictures(0, nullptr)), HasSubstr("no samples"));
  EXPECT_THAT(error_with(DataFromTensors({{"", Tensor(DType::kFloat, {4, 3})}})), HasSubstr("has shape [4,3]"));
  EXPECT_THAT(error_with(DataFromTensors({{"", samples_}, {"", samples_}})), HasSubstr("the model takes 1"));
  EXPECT_THAT(error_with(DataFromTensors({})), HasSubstr("0 arrays"));
  EXPECT_THAT(error_with(DataFromTensors({{"", Tensor()}})), HasSubstr("without a type"));
}

TEST_F(LibraryTest, RunsAResultFromItsBytes) {
  ASSERT_OK_AND_ASSIGN(const Quantized result, Quantize(model_, options_));
  ASSERT_OK_AND_ASSIGN(const NamedTensors outputs, Predict(result.bytes, samples_));
  ASSERT_OK_AND_ASSIGN(const Tensor expected, ReadNpy(example_ / "probabilities.npy"));
  EXPECT_THAT(outputs[0].second.ToFloats(), testing::Pointwise(testing::FloatNear(0.05f), expected.ToFloats()));
}

TEST_F(LibraryTest, AModelFromBytesTakesNoCheckpointFromTheWorkingDirectory) {
  ASSERT_OK_AND_ASSIGN(const std::string bytes, ReadFile(example_ / "graph.pbtxt"));
  ASSERT_OK_AND_ASSIGN(const Model model, ParseModel(bytes));
  const fs::path before = fs::current_path();
  fs::current_path(example_);
  EXPECT_THAT(ErrorOf(Quantize(model)), HasSubstr("no checkpoint"));
  fs::current_path(before);
  EXPECT_OK(Quantize(model, {.inference = {.checkpoint = example_}}));
}

TEST_F(LibraryTest, SavesInTheFormatOfTheName) {
  ASSERT_OK_AND_ASSIGN(const Quantized result, Quantize(model_, options_));
  ASSERT_OK(Save(result.bytes, folder_ / "int8.pbtxt"));
  EXPECT_THAT(ReadFile(folder_ / "int8.pbtxt").value_or("").substr(0, 6), "node {");
  ExpectAsRecorded(result, folder_ / "int8.pbtxt");
  EXPECT_THAT(ErrorOf(Save(result.bytes, folder_ / "int8.tflite")), HasSubstr("another format"));
  EXPECT_FALSE(fs::exists(folder_ / "int8.tflite"));
}

TEST_F(LibraryTest, ReportsProgressUnlessCancelled) {
  std::ostringstream log;
  std::atomic<bool> cancelled = true;
  Watch(options_, log, cancelled);
  EXPECT_EQ(Quantize(model_, options_).status().code(), absl::StatusCode::kCancelled);
  EXPECT_EQ(log.str(), "");
  cancelled = false;
  EXPECT_OK(Quantize(model_, options_));
  EXPECT_THAT(log.str(), HasSubstr("84/84"));
}

// No stage may take a cancellation for a failure that it can work around.
TEST_F(LibraryTest, StopsWhereverItIsCancelled) {
  std::atomic<int> asked = 0;
  int allowed = std::numeric_limits<int>::max();
  options_.fit.run = {.threads = 1, .should_stop = [&] { return ++asked > allowed; }};
  ASSERT_OK(Quantize(model_, options_));
  const int total = asked;
  ASSERT_GT(total, 100);
  for (allowed = total - 1; allowed >= 0; allowed -= total / 12) {
    asked = 0;
    EXPECT_EQ(Quantize(model_, options_).status().code(), absl::StatusCode::kCancelled) << allowed;
    EXPECT_LT(asked - allowed, 10) << "it went on after " << allowed;
  }
  allowed = 0;
  const RunSettings& run = options_.fit.run;
  EXPECT_TRUE(absl::IsCancelled(RunModel(model_, options_.calibration, {.run = run}).status()));
  EXPECT_TRUE(absl::IsCancelled(BenchModel(model_, {.execute = {.run = run}}).status()));
  EXPECT_TRUE(absl::IsCancelled(Verify(model_, model_, options_).status()));
  EXPECT_TRUE(absl::IsCancelled(Transform(model_, {"to_inference", "simplify"}, options_).status()));
  EXPECT_TRUE(absl::IsCancelled(MakeQuantizationAware(model_, {.run = run}).status()));
}

Model SquaringModel() {
  Network network;
  network.Op("y", "Square", {network.Conv("conv", network.x, 4)});
  return std::move(network.model);
}

TEST(UserPassTest, RunsInAPipelineAndInAConversion) {
  const Model model = SquaringModel();
  for (const auto& result : {Rewrite(model), Quantize(model, {.user_passes = {SquareAsProduct()}})}) {
    ASSERT_OK(result);
    ASSERT_OK_AND_ASSIGN(const Graph graph, ParseGraph(result->bytes));
    for (const Node* node : graph.nodes()) EXPECT_NE(node->op(), "Square");
    EXPECT_EQ(graph.Find("y")->op(), "Mul");
  }
  EXPECT_THAT(ErrorOf(Transform(model, {"square_as_product"})), HasSubstr("no pass 'square_as_product'"));
}

TEST(UserPassTest, IsHeldToAccount) {
  const auto error_with = [](const decltype(UserPass::run)& run, const std::string& name = "mine") {
    return ErrorOf(Quantize(SquaringModel(), {.user_passes = {{name, run}}}));
  };
  const auto turning_into = [](const char* op) {
    return [op](Graph& graph, PassContext&) {
      graph.SetOp(*graph.Find("y"), op);
      return true;
    };
  };
  EXPECT_THAT(error_with([](Graph&, PassContext&) { return absl::InternalError("no"); }), HasSubstr("mine: no"));
  EXPECT_THAT(error_with(turning_into("Neg")), HasSubstr("verification failed"));
  EXPECT_THAT(error_with(turning_into("MatMul")), AllOf(HasSubstr("after mine"), HasSubstr("'y'")));
  EXPECT_THAT(error_with(nullptr), HasSubstr("no function"));
  EXPECT_THAT(ErrorOf(Transform(SquaringModel(), {"simplify"}, {.user_passes = {{"simplify", turning_into("Neg")}}})),
              HasSubstr("is taken"));
}

}  // namespace
}  // namespace quantize
