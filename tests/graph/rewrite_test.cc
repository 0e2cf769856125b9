#include "rewriter/graph/matcher.h"
#include "rewriter/graph/patch.h"
#include "rewriter/graph/verifier.h"
#include "tests/graph/fixture.h"

namespace quantize {
namespace {

using testing::HasSubstr;

TEST(MatcherTest, BacktracksThroughCommutativeOps) {
  const Graph graph = GraphOf({"a Placeholder", "b Placeholder", "p Mul a b", "r Relu b", "y AddV2 p r"}, {"y"});
  Value x;
  Value other;
  const Pattern pattern = m::Add(m::Mul(m::Any(&x), m::Any(&other)), m::Op({"Relu"}, {m::Same(&x)}));
  ASSERT_TRUE(pattern.Matches(*graph.Find("y")));
  EXPECT_EQ(x.name(), "b");
  EXPECT_EQ(other.name(), "a");
  EXPECT_FALSE(m::Add(m::Any(&x), m::Same(&x)).Matches(*graph.Find("y")));
}

TEST(MatcherTest, ChecksPortsUsesAndConstants) {
  Graph graph = GraphOf({"x Placeholder", "s Split x", "y Add s s:1"}, {"y"});
  EXPECT_TRUE(m::Op({"Split"}).SingleUse().Matches(graph.Find("s")->output(0)));
  EXPECT_FALSE(m::Op({"Split"}).Matches(graph.Find("s")->output(1)));
  EXPECT_FALSE(m::Op({"Add"}).SingleUse().Matches(*graph.Find("y")));
  EXPECT_FALSE(m::Op({"Add"}, {m::Any()}).Matches(*graph.Find("y")));
  EXPECT_FALSE(m::Any().Matches(Value{}));
  EXPECT_TRUE(m::ScalarNear(1.0f / 6).Matches(graph.AddConst("sixth", Tensor::Scalar(0.16666667f))));
  EXPECT_FALSE(m::ScalarNear(1.0f / 6).Matches(graph.AddConst("rough", Tensor::Scalar(0.1667f))));
  EXPECT_FALSE(m::ScalarNear(1).Matches(graph.AddConst("two", Tensor::Vector<float>({1, 1}))));
}

TEST(PatchTest, ReplacementAndCloneTakeOverTheNames) {
  Graph graph = GraphOf({"x Placeholder", "w Weights", "conv Conv x w", "norm Norm conv", "y Relu norm"}, {"y"});
  const Node& conv = *graph.Find("conv");
  Patch patch(*graph.Find("norm"));
  const Value clone = patch.CloneWithInputs(conv, {conv.input(0), patch.Scalar("scaled", 2)});
  patch.Scalar("unused", 3);
  patch.Replace(graph.Find("norm")->output(), patch.Add("Bias", {clone}, {}));
  EXPECT_EQ(graph.size(), 5);
  EXPECT_EQ(std::move(patch).ApplyTo(graph).size(), 3);
  EXPECT_EQ(PrintGraph(graph),
            "input x\noutput y\nx = Placeholder()\nnorm/scaled = Const(float[](2))\nconv = Conv(x, norm/scaled)\n"
            "norm = Bias(conv)\ny = Relu(norm)\n");
}

TEST(PatchTest, AStagedNodeMayReadWhatItReplaces) {
  Graph graph = GraphOf({"x Placeholder", "a Relu x", "y Tanh a"}, {"y", "a"});
  const Node& a = *graph.Find("a");
  Patch patch(a);
  patch.Replace(a.output(), patch.Add("Round", {a.output()}, {}));
  std::move(patch).ApplyTo(graph);
  EXPECT_EQ(LineOf(graph, "y"), "y = Tanh(a/Round)");
  EXPECT_EQ(LineOf(graph, "a/Round"), "a/Round = Round(a)");
  EXPECT_EQ(graph.outputs()[1].value.name(), "a/Round");
}

// Replaces node "old" by its first input.
Graph Bypassed(const std::vector<std::string>& lines, const std::vector<std::string>& outputs) {
  Graph graph = GraphOf(lines, outputs);
  const Node& old = *graph.Find("old");
  Patch patch(old);
  patch.Replace(old.output(), old.input(0));
  std::move(patch).ApplyTo(graph);
  EXPECT_OK(VerifyGraph(graph));
  return graph;
}

TEST(PatchTest, ControlEdgesKeepTheirOrder) {
  const Graph graph =
      Bypassed({"x Placeholder", "before NoOp", "old Identity x ^before", "y Relu old", "after NoOp ^old"}, {"y"});
  EXPECT_EQ(LineOf(graph, "old"), "absent");
  EXPECT_EQ(LineOf(graph, "y"), "y = Relu(x, ^before)");
  EXPECT_EQ(LineOf(graph, "after"), "after = NoOp(^before, ^x)");
}

TEST(PatchTest, AControlEdgeNeverMovesToASwitch) {
  const Graph graph =
      Bypassed({"x Placeholder", "s Switch x x", "old Identity s:1", "y Relu old", "c Const ^old"}, {"y"});
  EXPECT_EQ(LineOf(graph, "y"), "y = Relu(s:1)");
  EXPECT_EQ(LineOf(graph, "c"), "c = Const(^old)");
}

TEST(PatchTest, ANodeWithAnotherLivePortStays) {
  const Graph graph = Bypassed({"x Placeholder", "old Norm x", "y Add old old:1"}, {"y"});
  EXPECT_EQ(LineOf(graph, "y"), "y = Add(x, old:1)");
}

TEST(PatchTest, EveryNewReplacementWaitsForWhatTheNodeDid) {
  Graph graph = GraphOf({"x Placeholder", "pivot NoOp", "old Split x ^pivot", "y Add old old:1"}, {"y"});
  const Node& old = *graph.Find("old");
  Patch patch(old);
  for (const int port : {0, 1}) patch.Replace(old.output(port), patch.Add("Part", {old.input(0)}, {}));
  std::move(patch).ApplyTo(graph);
  for (const Value part : graph.Find("y")->inputs()) EXPECT_THAT(PrintNode(*part.node), HasSubstr("Part(x, ^pivot)"));
}

TEST(PatchTest, SweepsAVeryLongChain) {
  constexpr int kLength = 200000;
  Graph graph = GraphOf({"x Placeholder"}, {});
  const Value x = graph.Find("x")->output();
  Value tip = x;
  for (int i = 0; i < kLength; ++i) tip = graph.Add({"step", "Relu"}, {tip}).output();
  graph.SetOutputs({{"y", tip}});
  EXPECT_OK(VerifyGraph(graph));
  Patch patch(*tip.node);
  patch.Replace(tip, x);
  std::move(patch).ApplyTo(graph);
  EXPECT_EQ(graph.size(), 1);
}

}  // namespace
}  // namespace quantize
