#include <cmath>

#include "rewriter/ops/grid.h"
#include "rewriter/ops/ops.h"
#include "rewriter/ops/window.h"
#include "tests/rewriter/ops/sketch.h"
#include "tests/support/status_matchers.h"

namespace quantize {
namespace {

using enum DType;
using testing::ElementsAre;
using testing::HasSubstr;

std::string TypeOf(const Graph& graph, const std::string& name) { return ToString(graph.FindValue(name)->type()); }

TEST(InferTypes, FollowsAShapeWithAFreeBatch) {
  Graph graph = Sketch()
                    .Input("x", kFloat, {-1, 7, 5})
                    .Op("shape", "Shape", {"x"})
                    .Ints("factors", {1, 2, 3})
                    .Op("scaled", "Mul", {"shape", "factors"})
                    .Op("sizes", "Unpack", {"shape"}, {{"num", int64_t{3}}})
                    .Op("area", "Mul", {"sizes:1", "sizes:2"})
                    .Op("target", "Pack", {"sizes", "area"})
                    .Op("flat", "Reshape", {"x", "target"})
                    .Build();
  ASSERT_OK(InferTypes(graph));
  EXPECT_THAT(graph.FindValue("scaled")->type().elements, ElementsAre(std::nullopt, 14, 15));
  EXPECT_EQ(TypeOf(graph, "flat"), "float[?,35]");
}

TEST(InferTypes, SettlesOnWhatHoldsInEveryIteration) {
  Graph graph = Sketch()
                    .Input("row", kFloat, {1, 4})
                    .Input("more", kBool, Shape::Scalar())
                    .Const("zero", Tensor::Scalar(0))
                    .Op("loop/go", "LoopCond", {"more"})
                    .Carry("rows", "loop", "row", "longer")
                    .Carry("before", "loop", "row", "rows/switch:1")
                    .Carry("count", "loop", "zero", "count/switch:1")
                    .Op("longer", "ConcatV2", {"rows/switch:1", "row", "zero"})
                    .Ints("six_rows", {6, 4})
                    .Op("after", "Reshape", {"rows/exit", "six_rows"})
                    .Build();
  ASSERT_OK(InferTypes(graph));
  EXPECT_EQ(TypeOf(graph, "rows/exit"), "float[?,4]");
  EXPECT_EQ(TypeOf(graph, "before/exit"), "float[?,4]");
  EXPECT_THAT(graph.FindValue("count")->type().elements, testing::IsEmpty());
}

TEST(InferTypes, RefusesAMismatchUnlessItLiesInABranch) {
  Sketch sketch;
  sketch.Input("x", kFloat, {2, 3}).Input("flag", kBool, Shape::Scalar()).Op("branch", "Switch", {"x", "flag"});
  Graph guarded = sketch.Op("maybe", "MatMul", {"branch:1", "x"}).Build();
  EXPECT_OK(InferTypes(guarded));
  Graph plain = sketch.Op("always", "MatMul", {"x", "x"}).Build();
  EXPECT_EQ(ErrorOf(InferTypes(plain)), "node 'always' (MatMul): the matrices [2,3] and [2,3] cannot be multiplied");
}

TEST(InferTypes, RefusesAConvolutionWithSeveralBatchAxes) {
  Graph graph = Sketch()
                    .Input("x", kFloat, {2, 2, 3, 3, 1})
                    .Input("w", kFloat, {1, 1, 1, 1})
                    .Op("conv", "Conv2D", {"x", "w"}, {{"padding", std::string("SAME")}})
                    .Build();
  EXPECT_THAT(ErrorOf(InferTypes(graph)), HasSubstr("must have rank 4"));
}

TEST(InferTypes, TrustsRecordedShapesOnlyForUnknownOps) {
  const Attrs recorded = {{"T", kFloat}, {"_output_shapes", std::vector<Shape>{{32, 3}}}};
  Graph graph = Sketch()
                    .Input("x", kFloat, {-1, 3})
                    .Op("known", "Relu", {"x"}, recorded)
                    .Op("unread", "Mystery", {"x"}, recorded)
                    .Op("read", "Mystery", {"x"}, recorded)
                    .Op("reader", "Abs", {"read"}, {{"T", kInt32}})
                    .Op("batches", "BatchDatasetV2", {}, {{"output_types", std::vector{kUint8}}})
                    .Op("listed", "Mystery", {}, {{"output_types", std::vector{kUint8, kInt64}}})
                    .Build();
  ASSERT_OK(InferTypes(graph));
  EXPECT_EQ(TypeOf(graph, "known"), "float[?,3]");
  EXPECT_EQ(TypeOf(graph, "unread"), "unknown[32,3]");
  EXPECT_EQ(TypeOf(graph, "read"), "int32[32,3]");
  EXPECT_EQ(TypeOf(graph, "listed:1"), "int64[*]");
  EXPECT_EQ(TypeOf(graph, "batches"), "variant[]");
  EXPECT_FALSE(TraitsOf(*graph.Find("read")).known);
}

TEST(InferTypes, FollowsAVariableThroughItsHandle) {
  Graph graph = Sketch()
                    .Op("handle", "VarHandleOp", {}, {{"dtype", kHalf}, {"shape", Shape{3, 2}}})
                    .Op("inside", "Enter", {"handle"})
                    .Op("value", "ReadVariableOp", {"inside"}, {{"dtype", kHalf}})
                    .Build();
  ASSERT_OK(InferTypes(graph));
  EXPECT_EQ(TypeOf(graph, "value"), "half[3,2]");
}

TEST(InferTypes, ReadsAnOldEmptyPlaceholderShapeAsUnknown) {
  Graph graph = Sketch().Input("x", kFloat, Shape::Scalar()).Build();
  for (const auto& [producer, type] : {std::pair(21, "float[*]"), std::pair(22, "float[]")}) {
    graph.header().producer = producer;
    ASSERT_OK(InferTypes(graph));
    EXPECT_EQ(TypeOf(graph, "x"), type);
  }
}

// TensorFlow no longer runs this op in a graph of its own version.
TEST(Evaluate, GlobalNormalizationScalesOnlyIfAsked) {
  const auto one = [](float value) { return Tensor::Vector<float>({value}); };
  const std::vector inputs = {one(7).Reshaped({1, 1, 1, 1}), one(1), one(3), one(10), one(5)};
  for (const bool scales : {false, true}) {
    const Node node({"norm",
                     "BatchNormWithGlobalNormalization",
                     {{"variance_epsilon", 1.0f}, {"scale_after_normalization", scales}}},
                    {});
    ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> outputs, Evaluate(node, inputs));
    EXPECT_THAT(outputs[0].ToFloats(), ElementsAre(scales ? 25 : 13));
  }
}

TEST(Evaluate, RandomOpsHaveTheirDistributions) {
  constexpr int kCount = 20000;
  for (const auto& [op, mean, deviation] :
       {std::tuple("RandomUniform", 0.5, 0.2887), std::tuple("RandomStandardNormal", 0.0, 1.0),
        std::tuple("TruncatedNormal", 0.0, 0.8796)}) {
    ASSERT_OK_AND_ASSIGN(const auto outputs,
                         Evaluate(Node({"draw", op}, {}), std::vector{Tensor::Vector<int>({kCount})}));
    double sum = 0, squares = 0;
    for (const float value : outputs[0].floats()) {
      sum += value;
      squares += (value - mean) * (value - mean);
    }
    EXPECT_NEAR(sum / kCount, mean, 0.02) << op;
    EXPECT_NEAR(std::sqrt(squares / kCount), deviation, 0.02) << op;
  }
}

TEST(Grid, PutsZeroOnACode) {
  EXPECT_EQ(NudgedGrid(-0.5f, 2.5f, 4), (Grid{0.2f, 3, 0, 15}));
  EXPECT_EQ(NudgedGrid(1, 256).zero_point, 0);
  EXPECT_EQ(NudgedGrid(-127, 127, 8, true), (Grid{1, 128, 1, 255}));
  EXPECT_EQ(NudgedGrid(0, 0).scale, 0);
}

TEST(Window, ReadsChannelsFirstAttributes) {
  Attrs attrs = {{"data_format", std::string("NCHW")},
                 {"padding", std::string("SAME")},
                 {"strides", Ints{1, 1, 2, 1}},
                 {"dilations", Ints{1, 1, 1, 3}}};
  ASSERT_OK_AND_ASSIGN(const Window window, Window::Parse(Node({"conv", "Conv2D", attrs}, {})));
  EXPECT_THAT(window.Place(0, 8, 3), testing::FieldsAre(4, 0, 1));
  EXPECT_THAT(window.Place(1, 8, 3), testing::FieldsAre(8, 3, 3));
  attrs["strides"] = Ints{1, 1, 0, 1};
  EXPECT_THAT(ErrorOf(Window::Parse(Node({"conv", "Conv2D", attrs}, {}))), HasSubstr("strides holds 0"));
}

}  // namespace
}  // namespace quantize
