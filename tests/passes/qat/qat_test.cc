// Gradients and training are judged in live TensorFlow, by tests/tensorflow/test_qat.py.

#include "passes/qat/qat.h"

#include <set>

#include "passes/qat/rewire.h"
#include "rewriter/formats/restorations.h"
#include "tests/support/status_matchers.h"

namespace quantize {
namespace {

using testing::HasSubstr;
using testing::UnorderedElementsAre;

// Each reader is named after its op, and reads the node "x" at its first two inputs.
Graph WithReaders(const std::string& producer, const std::vector<std::string>& readers) {
  Graph graph;
  const Value x = graph.Add({"x", producer}, {graph.Add({"input", "Placeholder"}).output()}).output();
  for (const std::string& op : readers) graph.Add({op, op}, {x, x});
  return graph;
}

absl::StatusOr<std::set<std::string>> Rounded(const Graph& graph, const std::string& reader) {
  ASSIGN_OR_RETURN(const std::vector<Use> uses, qat::UsesToRound(graph.Find("x")->output(), {graph.Find(reader)}));
  std::set<std::string> names;
  for (const Use& use : uses) names.insert(absl::StrCat(use.reader->name(), use.index));
  return names;
}

TEST(UsesToRound, TakesALayerWithItsGradientButNotTheRegularizer) {
  const Graph graph = WithReaders("Identity", {"Conv2D", "Conv2DBackpropInput", "L2Loss", "Mul"});
  EXPECT_THAT(*Rounded(graph, "Conv2D"),
              UnorderedElementsAre("Conv2D0", "Conv2D1", "Conv2DBackpropInput0", "Conv2DBackpropInput1"));
}

TEST(UsesToRound, TakesAllButTheProducersGradientWhereItCannotTellThemApart) {
  const Graph graph = WithReaders("Relu", {"Mul", "L2Loss", "ReluGrad", "HistogramSummary"});
  EXPECT_THAT(*Rounded(graph, "Mul"), UnorderedElementsAre("Mul0", "Mul1", "L2Loss0", "L2Loss1", "ReluGrad0"));
}

TEST(UsesToRound, RefusesWhereTheProducersGradientMayBeAnyReader) {
  const Graph graph = WithReaders("Softmax", {"Mul", "MatMul"});
  EXPECT_THAT(*Rounded(graph, "MatMul"), UnorderedElementsAre("MatMul0", "MatMul1"));
  EXPECT_THAT(ErrorOf(Rounded(graph, "Mul")), HasSubstr("'x' (Softmax)"));
}

TEST(MakeQuantizationAware, SavesAndRestoresEveryNewVariable) {
  ASSERT_OK_AND_ASSIGN(const Model model, ReadModel(QUANTIZE_EXAMPLE "/graph.pbtxt"));
  ASSERT_OK_AND_ASSIGN(const QatResult result, MakeQuantizationAware(model, {.quant_delay = 3, .freeze_bn_delay = 5}));
  EXPECT_GT(result.activation_quantizers, 0);
  const std::vector<Restoration> restorations = FindRestorations(result.graph);
  EXPECT_EQ(restorations.size(), FindRestorations(model.graph).size() + result.activation_quantizers + 1);
  EXPECT_EQ(result.meta->collections.at("variables").variables.size(), restorations.size());
  for (const Restoration& restoration : restorations) EXPECT_TRUE(result.variables.contains(restoration.source.key));
}

TEST(MakeQuantizationAware, NamesWhatItCannotTake) {
  ASSERT_OK_AND_ASSIGN(Model model, ReadModel(QUANTIZE_EXAMPLE "/graph.pbtxt"));
  EXPECT_THAT(ErrorOf(MakeQuantizationAware(model, {.quant_delay = -1})), HasSubstr("negative"));
  EXPECT_THAT(ErrorOf(MakeQuantizationAware(model, {.include = {"nowhere"}})), HasSubstr("'nowhere' matches no node"));
  EXPECT_THAT(ErrorOf(MakeQuantizationAware(model, {.keep_float = {"*"}})), HasSubstr("no layer"));
  model.graph = std::move(ToInference(model)->graph);
  EXPECT_THAT(ErrorOf(MakeQuantizationAware(model)), HasSubstr("frozen graph"));
}

}  // namespace
}  // namespace quantize
