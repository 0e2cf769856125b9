#include "rewriter/formats/graph_io.h"
#include "tests/pipeline/network.h"

namespace quantize {
namespace {

using testing::HasSubstr;

class ClassicTest : public testing::Test {
 protected:
  ClassicTest() { n_.options.target = Target::kClassic; }

  // How many dB a refinement adds to a result that has all the others.
  double LossWithout(Refinement refinement, Value output) {
    n_.options.validation = Network::Source(n_.Samples(16));
    const double with = n_.QuantizedDb(output);
    n_.options.fit.without.insert(refinement);
    return with - n_.QuantizedDb(output);
  }

  std::map<std::string, int> OpCounts(Value output) {
    std::map<std::string, int> counts;
    const absl::StatusOr<Quantized> result = n_.Quantize(output);
    EXPECT_OK(result);
    if (!result.ok()) return counts;
    EXPECT_GT(result->report.verification.WorstDb(), 25);
    const Graph written = ParseGraph(result->bytes).value();
    for (const Node* node : written.nodes()) ++counts[node->op()];
    return counts;
  }

  Value Biased(Value value, Tensor bias) { return n_.Op("biased", "BiasAdd", {value, n_.Const(std::move(bias))}); }

  Network n_;
};

TEST_F(ClassicTest, AResidualBlockStaysInCodes) {
  const Value skip = n_.Relu("skip", Biased(n_.Conv("first", n_.x, 8), n_.Normal({8}, 0.2f)));
  const Value sum = n_.Op("sum", "Add", {skip, Biased(n_.Conv("second", skip, 8), n_.Normal({8}, 0.2f))});
  std::map<std::string, int> counts = OpCounts(n_.Conv("y", n_.Concat("both", n_.Relu("block", sum), skip), 4));
  EXPECT_EQ(counts["QuantizedConv2D"], 3);
  EXPECT_EQ(counts["QuantizedBiasAdd"], 2);
  EXPECT_EQ(counts["QuantizedAdd"], 1);
  EXPECT_EQ(counts["QuantizedConcat"], 1);
  EXPECT_EQ(counts["QuantizeV2"], 1);
  EXPECT_EQ(counts["Dequantize"], 1);
}

TEST_F(ClassicTest, ABiasThatWouldSwampTheFirstRoundingIsAddedInFloat) {
  const Value raised = n_.Op("raised", "Add", {n_.Op("small", "Tanh", {n_.x}), n_.Scalar(2)});

  const Value spread = n_.Conv("spread", raised, Tensor::Of<float>({1, 1, 3, 2}, {1, -1, 1, -1, 1, -1}));
  const Value y = n_.Conv("y", n_.Relu("peaks", Biased(spread, Tensor::Vector<float>({-7, 5}))), 2);
  EXPECT_EQ(OpCounts(y)["QuantizedBiasAdd"], 0);
  ASSERT_OK_AND_ASSIGN(const Quantized result, n_.Quantize(y));
  EXPECT_THAT(result.report.float_ops, testing::Contains(testing::Field(&NodeReport::reason, HasSubstr("its bias"))));
}

TEST_F(ClassicTest, EqualizationEvensOutWeightsThatShareAStep) {
  Tensor expand = n_.Normal({1, 1, 3, 4}), filter = n_.Normal({3, 3, 4, 1});
  ScaleSlice(expand, 1, 4, 0, 0.1f);
  ScaleSlice(filter, 1, 4, 0, 10);
  ScaleSlice(filter, 1, 4, 1, 40);
  Tensor project = n_.Normal({1, 1, 4, 4});
  ScaleSlice(project, 4, 4, 1, 0.025f);
  const Value spread = n_.Depthwise("spread", n_.Relu("wide", n_.Conv("expand", n_.x, expand)), filter);
  EXPECT_GT(LossWithout(Refinement::kEqualizeChannels, n_.Conv("y", n_.Relu("relu", spread), project)), 15);
}

TEST_F(ClassicTest, FewBitsAreNotSpentOnOneLargeWeight) {
  Tensor weights = n_.Normal({3, 3, 3, 64});
  weights.mutable_floats().back() = 16;
  n_.options.fit.weight_bits = 4;
  n_.options.fit.without = {Refinement::kEqualizeChannels, Refinement::kCorrectBias};
  EXPECT_GT(LossWithout(Refinement::kCompensateRounding, n_.Conv("y", n_.x, weights)), 1.5);
}

TEST_F(ClassicTest, EqualizationKeepsTheFloatFunction) {
  Tensor uneven = n_.Normal({3, 3, 3, 4}, 0.1f);
  ScaleSlice(uneven, 1, 4, 1, 30);
  const Value cut = n_.Op("cut", "Relu6", {n_.Conv("first", n_.x, uneven)});
  const Value swish = n_.HardSwish("swish", n_.Depthwise("spread", cut, n_.Normal({3, 3, 4, 1})));
  const Graph& graph = n_.Ending(n_.Conv("y", swish, 4));
  const Tensor samples = n_.Samples(32);
  FitOptions options = WithoutTrials(n_.options.fit);
  options.placement.target = Target::kClassic;
  ASSERT_OK_AND_ASSIGN(const Calibration calibration, CalibrateFor(graph, *InMemoryDataset({samples}), options));
  ASSERT_OK_AND_ASSIGN(Fit fit, FitPlan(graph, calibration, options));
  EXPECT_FALSE(*fit.graph.Find("first")->input(1).constant() == uneven);
  EXPECT_TRUE(fit.graph.outputs()[0].value.node->Is("Mul"));

  RestoreOutputNames(fit.graph);
  n_.options.validation = Network::Source(samples);
  ASSERT_OK_AND_ASSIGN(const Verification same, Verify(n_.model, {.graph = std::move(fit.graph)}, n_.options));
  EXPECT_GT(same.WorstDb(), 110);
}

TEST_F(ClassicTest, NeedsRanges) {
  n_.Ending(n_.Conv("y", n_.x, 4));
  EXPECT_THAT(ErrorOf(Quantize(n_.model, n_.options)), HasSubstr("needs fixed ranges"));
}

}  // namespace
}  // namespace quantize
