#include <limits>

#include "rewriter/graph/traversal.h"
#include "rewriter/graph/verifier.h"
#include "tests/graph/fixture.h"

namespace quantize {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

std::vector<std::string> NamesOf(const std::vector<const Node*>& nodes) {
  std::vector<std::string> names;
  for (const Node* node : nodes) names.push_back(node->name());
  return names;
}

TEST(ShapeTest, UnifiesAndGeneralizes) {
  EXPECT_EQ(Unify({-1, 3}, {2, -1}), Shape({2, 3}));
  EXPECT_EQ(Unify(Shape(), Shape::Scalar()), Shape::Scalar());
  EXPECT_EQ(Unify({2, 3}, {2, 4}), std::nullopt);
  EXPECT_EQ(Unify({2}, {2, 1}), std::nullopt);
  EXPECT_EQ(Generalize({2, 3}, {2, 4}), Shape({2, -1}));
  EXPECT_EQ(Generalize({2}, {2, 1}), Shape());
  EXPECT_EQ(Shape({2, 3}).dim(-1), 3);
  EXPECT_EQ(Shape({2, 3}).dim(-3), kUnknownDim);
  EXPECT_EQ(NumElements({int64_t{1} << 40, int64_t{1} << 40}), -1);
}

TEST(TensorTest, ViewsShareElementsAndClonesDoNot) {
  const Tensor tensor = Tensor::Of<float>({3, 2}, {0, 1, 2, 3, 4, 5});
  EXPECT_EQ(tensor.Rows(1, 2).data<float>(), tensor.data<float>() + 2);
  EXPECT_NE(tensor.Clone().data<float>(), tensor.data<float>());
  EXPECT_EQ(tensor.Clone(), tensor);
  EXPECT_NE(tensor.Reshaped({2, 3}), tensor);
  EXPECT_EQ(JoinRows(std::vector{tensor.Rows(0, 1), tensor.Rows(1, 2)}), tensor);
  const Tensor words = Tensor::Vector<std::string>({"a", "b"});
  EXPECT_EQ(JoinRows(std::vector{Tensor::Scalar<std::string>("a"), words.Rows(1, 1)}), words);
}

TEST(TensorTest, CastsTruncateAndNeverTrap) {
  const Tensor reals = Tensor::Vector<float>({-1.75f, 2.5f, 1e20f, std::numeric_limits<float>::quiet_NaN()});
  constexpr int64_t kLowest = std::numeric_limits<int32_t>::min();
  EXPECT_THAT(reals.CastTo(DType::kInt32).ToInts(), ElementsAre(-1, 2, kLowest, kLowest));
  EXPECT_THAT(Tensor::Vector<float>({0, -0.5f}).CastTo(DType::kBool).ToInts(), ElementsAre(0, 1));
  EXPECT_THAT(Tensor::Vector<float>({2049, 0.5f}).CastTo(DType::kHalf).ToFloats(), ElementsAre(2048, 0.5f));
  EXPECT_THAT(Tensor::Vector<int32_t>({257}).CastTo(DType::kQuint8).ToInts(), ElementsAre(1));
}

TEST(GraphTest, RefusesWhatCannotBeLinked) {
  EXPECT_THAT(ErrorOf(LinkLines({"a NoOp", "a NoOp"})), HasSubstr("two nodes are named 'a'"));
  EXPECT_THAT(ErrorOf(LinkLines({"a Relu gone:1"})), AllOf(HasSubstr("'a'"), HasSubstr("'gone:1'")));
  EXPECT_THAT(ErrorOf(LinkLines({"a NoOp ^gone"})), HasSubstr("'^gone'"));
  EXPECT_THAT(ErrorOf(GraphOf({"net/Logits Relu"}, {}).FindValue("logit")), HasSubstr("net/Logits"));
}

TEST(GraphTest, MovesTheReadersOfOnePortOnly) {
  Graph graph = GraphOf({"x Placeholder", "s Split x", "a Add s:1 s:1", "b Add s s:1"}, {"s:1", "a", "b"});
  const Node& split = *graph.Find("s");
  EXPECT_EQ(split.output(0).sole_reader(), graph.Find("b"));
  EXPECT_EQ(split.output(1).sole_reader(), nullptr);
  graph.ReplaceUses(split.output(1), graph.Find("x")->output());
  EXPECT_EQ(LineOf(graph, "a"), "a = Add(x, x)");
  EXPECT_EQ(LineOf(graph, "b"), "b = Add(s, x)");
  EXPECT_TRUE(split.HasSingleUse());
  EXPECT_TRUE(graph.Find("x")->is_graph_output());
}

TEST(GraphTest, NamesStayUnique) {
  Graph graph = GraphOf({"a NoOp", "a_1 NoOp", "b Relu"}, {});
  EXPECT_EQ(graph.Add({"a", "NoOp"}).name(), "a_2");
  graph.Rename(*graph.Find("b"), "a");
  EXPECT_EQ(LineOf(graph, "a"), "a = Relu()");
  EXPECT_EQ(LineOf(graph, "a_3"), "a_3 = NoOp()");
  EXPECT_EQ(graph.size(), 4);
}

TEST(GraphTest, AClonePrintsTheSameAndIsIndependent) {
  const Graph graph = GraphOf({"x Placeholder", "n NoOp", "y Relu x ^n"}, {"y"});
  Graph copy = graph.Clone();
  EXPECT_EQ(PrintGraph(copy), PrintGraph(graph));
  copy.Remove({copy.Find("n")});
  EXPECT_EQ(LineOf(copy, "y"), "y = Relu(x)");
  EXPECT_EQ(LineOf(graph, "y"), "y = Relu(x, ^n)");
}

TEST(OutputNamesTest, RenamesOrForwards) {
  Graph graph = GraphOf({"x Placeholder", "r Relu x", "s Split x", "t Tanh x"}, {});
  const auto value = [&](const char* name) { return graph.FindValue(name).value(); };
  graph.SetOutputs({{"a", value("r")}, {"b", value("r")}, {"c", value("x")}, {"d", value("s:1")}, {"t", value("s")}});
  RestoreOutputNames(graph);
  EXPECT_EQ(LineOf(graph, "a"), "a = Relu(x)");
  EXPECT_THAT(LineOf(graph, "b"), HasSubstr("= Identity(a)"));
  EXPECT_THAT(LineOf(graph, "c"), HasSubstr("= Identity(x)"));
  EXPECT_THAT(LineOf(graph, "d"), HasSubstr("= Identity(t:1)"));
  EXPECT_EQ(LineOf(graph, "t"), "t = Split(x)");
}

TEST(OutputNamesTest, SwapsNames) {
  Graph graph = GraphOf({"x Placeholder", "a Relu x", "b Tanh x"}, {});
  graph.SetOutputs({{"a", graph.Find("b")->output()}, {"b", graph.Find("a")->output()}});
  RestoreOutputNames(graph);
  EXPECT_EQ(LineOf(graph, "a"), "a = Tanh(x)");
  EXPECT_EQ(LineOf(graph, "b"), "b = Relu(x)");
}

TEST(TraversalTest, OrdersALoopWithoutItsBackEdge) {
  const Graph graph =
      GraphOf({"next NextIteration s:1", "out Exit s", "s Switch m m", "m Merge e next", "e Enter x", "x Placeholder"},
              {"out"});
  EXPECT_THAT(NamesOf(TopologicalOrder(graph)), ElementsAre("x", "e", "m", "s", "next", "out"));
  EXPECT_OK(VerifyGraph(graph));
  EXPECT_THAT(ErrorOf(VerifyGraph(GraphOf({"a Relu b", "b NoOp ^a"}, {}))), HasSubstr("has a cycle"));
}

TEST(TraversalTest, StopsAndPrunes) {
  Graph graph = GraphOf({"x Placeholder", "unused Placeholder", "a Relu x", "b Relu a", "dead Relu a"}, {"b"});
  EXPECT_THAT(NamesOf(AncestorsInOrder(graph, {graph.Find("b")}, [](const Node& node) { return node.name() == "a"; })),
              ElementsAre("a", "b"));
  EXPECT_FALSE(Descendants(graph, {graph.Find("a")})[*graph.Find("x")]);
  EXPECT_TRUE(Descendants(graph, {graph.Find("a")})[*graph.Find("dead")]);
  EXPECT_TRUE(Prune(graph));
  EXPECT_THAT(NamesOf(graph.nodes()), ElementsAre("x", "unused", "a", "b"));
  EXPECT_FALSE(Prune(graph));
}

TEST(PrinterTest, IgnoresTheOrderOfTheFile) {
  EXPECT_EQ(PrintGraph(GraphOf({"p NoOp", "q NoOp", "y Relu ^q ^p"}, {"y"})),
            PrintGraph(GraphOf({"y Relu ^q ^p", "q NoOp", "p NoOp"}, {"y"})));
}

TEST(PrinterTest, SummarizesLargeTensors) {
  EXPECT_EQ(ToString(Tensor::Vector<float>({0.5f, -1})), "float[2](0.5,-1)");
  EXPECT_EQ(ToString(Tensor::Of<int32_t>({3, 3}, {1, 2, 3, 4, 5, 6, 7, 8, 9})),
            "int32[3,3](1,2,3,4,... min=1 max=9 mean=5)");
}

}  // namespace
}  // namespace quantize
