#include "rewriter/ops/ops.h"
#include "rewriter/runtime/reference/interpreter.h"
#include "tests/rewriter/ops/sketch.h"
#include "tests/support/status_matchers.h"

namespace quantize {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Names = std::vector<std::string>;

class ExecutorTest : public testing::Test {
 protected:
  ExecutorTest() {
    sketch_.Input("x", DType::kInt32, Shape::Scalar()).Const("zero", Tensor::Scalar(0)).Const("one", Tensor::Scalar(1));
  }

  // Counts "<frame>/i" from 0 to `limit`. Its constants are read directly, without Enter nodes.
  void AddCounter(const std::string& frame, const std::string& limit) {
    const std::string i = frame + "/i";
    sketch_.Carry(i, frame, "zero", frame + "/step")
        .Op(frame + "/limit", "Enter", {limit}, {{"frame_name", frame}, {"is_constant", true}})
        .Op(frame + "/less", "Less", {i, frame + "/limit"})
        .Op(frame + "/go", "LoopCond", {frame + "/less"})
        .Op(frame + "/step", "Add", {i + "/switch:1", "one"});
  }

  absl::Status Create(const std::string& fetch, const Names& watched = {}, const std::string& feed = "x") {
    graph_ = sketch_.Build();
    RETURN_IF_ERROR(InferTypes(graph_));
    options_ = {.feeds = {Find(feed)}, .fetches = {Find(fetch)}};
    for (const std::string& name : watched) options_.watched.push_back(Find(name));
    ASSIGN_OR_RETURN(executor_, CreateReferenceExecutor(graph_, options_));
    return absl::OkStatus();
  }

  // The result, or the error.
  std::string Run(int x) {
    seen_.clear();
    const auto results = executor_->Run(std::vector{Tensor::Scalar(x)},
                                        [&](int, const Tensor& value) { seen_.push_back(value.ToInts()[0]); });
    return results.ok() ? std::to_string(results->front().ToInts()[0]) : ErrorOf(results);
  }

  Value Find(const std::string& name) const { return graph_.FindValue(name).value(); }

  Sketch sketch_;
  Graph graph_;
  ExecutorOptions options_;
  std::unique_ptr<Executor> executor_;
  Ints seen_;
};

TEST_F(ExecutorTest, ShowsAWatchedValueInEachIterationOfEachRun) {
  AddCounter("loop", "x");
  ASSERT_OK(Create("loop/i/exit", {"loop/step"}));
  EXPECT_EQ(Run(3), "3");
  EXPECT_THAT(seen_, ElementsAre(1, 2, 3));
  EXPECT_EQ(Run(0), "0");
  EXPECT_THAT(seen_, ElementsAre());
}

TEST_F(ExecutorTest, NestsALoopThatStartsFromConstants) {
  AddCounter("outer", "x");
  AddCounter("inner", "outer/i/switch:1");
  sketch_.Carry("sum", "outer", "zero", "more").Op("more", "Add", {"sum/switch:1", "inner/i/exit"});
  ASSERT_OK(Create("sum/exit"));
  EXPECT_EQ(Run(5), "10");
}

TEST_F(ExecutorTest, EndsALoopThatCarriesAConstant) {
  AddCounter("loop", "x");
  sketch_.Carry("ran", "loop", "zero", "one");
  ASSERT_OK(Create("ran/exit"));
  EXPECT_EQ(Run(0), "0");
  EXPECT_EQ(Run(2), "1");
}

TEST_F(ExecutorTest, StopsAnEndlessLoop) {
  sketch_.Const("always", Tensor::Scalar(true))
      .Op("loop/go", "LoopCond", {"always"})
      .Carry("y", "loop", "x", "y/switch:1");
  ASSERT_OK(Create("y/exit"));
  EXPECT_THAT(Run(0), HasSubstr("the loop 'loop' has not ended"));
}

TEST_F(ExecutorTest, AConstantIsDeadWithItsControlEdge) {
  sketch_.Op("positive", "Greater", {"x", "zero"})
      .Op("branch", "Switch", {"x", "positive"})
      .Op("then", "Identity", {"branch:1"})
      .Const("seven", Tensor::Scalar(7), {"^then"});
  ASSERT_OK(Create("seven"));
  EXPECT_EQ(Run(1), "7");
  EXPECT_THAT(Run(0), HasSubstr("'seven' lies in a branch that was not taken"));
}

TEST_F(ExecutorTest, RunsNothingBeforeAFeed) {
  sketch_.Op("mystery", "Mystery", {"x"}).Op("y", "Neg", {"mystery"});
  EXPECT_TRUE(absl::IsUnimplemented(Create("y")));
  ASSERT_OK(Create("y", {}, "mystery"));
  EXPECT_EQ(Run(4), "-4");
}

TEST_F(ExecutorTest, RefusesWhatCannotRun) {
  AddCounter("loop", "x");
  sketch_.Op("a", "Add", {"x", "b"}).Op("b", "Neg", {"a"}).Op("ratio", "Div", {"one", "x"});
  EXPECT_THAT(ErrorOf(Create("loop/step")), HasSubstr("'loop/step' (Add) lies inside a loop"));
  EXPECT_THAT(ErrorOf(Create("b")), HasSubstr("cycle"));
  EXPECT_THAT(ErrorOf(Create("ratio", {}, "one")), HasSubstr("'x' (Placeholder) is needed but not fed"));
  ASSERT_OK(Create("ratio"));
  EXPECT_EQ(Run(0), "node 'ratio' (Div): it divides an integer by zero");
  EXPECT_EQ(ErrorOf(executor_->Run(std::vector{Tensor::Scalar(1.0f)})), "input 'x' takes int32[], but got float[]");
}

TEST_F(ExecutorTest, RunsALongChain) {
  constexpr int kLength = 100'000;
  for (int i = 1; i <= kLength; ++i)
    sketch_.Op(std::to_string(i), "Add", {i == 1 ? "x" : std::to_string(i - 1), "one"});
  ASSERT_OK(Create(std::to_string(kLength)));
  EXPECT_EQ(Run(5), "100005");
}

TEST_F(ExecutorTest, RunsAFusionInPlaceOfItsNodesAndFreesItsResult) {
  sketch_.Op("a", "Neg", {"x"}).Op("b", "Neg", {"a"}).Op("c", "Add", {"b", "one"}).Op("d", "Add", {"c", "one"});
  ASSERT_OK(Create("d", {"d"}));
  std::weak_ptr<int32_t> storage;
  Fusion fusion{.inputs = {Find("x")}, .outputs = {Find("b")}};
  fusion.run = [&](std::span<const Tensor>, Fusion::Watcher, std::vector<StepProfile>*) {
    const auto value = std::make_shared<int32_t>(40);
    storage = value;
    return std::vector{Tensor(DType::kInt32, {}, value)};
  };
  ASSERT_OK_AND_ASSIGN(executor_, CreateInterpreter(graph_, options_, {fusion}, "fused"));
  EXPECT_EQ(Run(0), "42");
  bool freed = false;
  ASSERT_OK(executor_->Run(std::vector{Tensor::Scalar(0)}, [&](int, const Tensor&) { freed = storage.expired(); }));
  EXPECT_TRUE(freed);
}

TEST_F(ExecutorTest, ProfilesOnlyWhatDependsOnTheFeeds) {
  sketch_.Const("matrix", Tensor(DType::kInt32, {2, 2}))
      .Op("square", "MatMul", {"matrix", "matrix"})
      .Op("scaled", "Mul", {"square", "x"})
      .Op("product", "MatMul", {"scaled", "matrix"});
  ASSERT_OK(Create("product"));
  ASSERT_OK_AND_ASSIGN(const std::vector<StepProfile> rows, executor_->Profile(std::vector{Tensor::Scalar(1)}));
  ASSERT_EQ(rows.size(), 2);
  EXPECT_EQ(rows[1].node, "product");
  EXPECT_EQ(rows[1].multiply_adds, 8);
}

}  // namespace
}  // namespace quantize
