#include "tests/pipeline/network.h"

namespace quantize {
namespace {

// How many dB a refinement adds to a result that has no other.
double GainOf(Refinement refinement, Network& n, Value output) {
  n.options.validation = Network::Source(n.Samples(16));
  for (const auto& [name, other] : RefinementNames()) n.options.fit.without.insert(other);
  const double without = n.QuantizedDb(output);
  n.options.fit.without.erase(refinement);
  return n.QuantizedDb(output) - without;
}

TEST(RefinementTest, EqualizationRescuesQuietChannels) {
  Network n;
  Tensor expand = n.Normal({1, 1, 3, 4}), filter = n.Normal({3, 3, 4, 1});
  ScaleSlice(expand, 1, 4, 0, 10);
  ScaleSlice(filter, 1, 4, 0, 0.1f);
  const Value spread = n.Depthwise("spread", n.Relu("relu", n.Conv("expand", n.x, expand)), filter);
  EXPECT_GT(GainOf(Refinement::kEqualizeChannels, n, spread), 6);
}

TEST(RefinementTest, EqualizationReachesInputFeaturesOfDifferentScale) {
  Network n;
  Tensor samples = n.Samples(64), weights = n.Normal({1, 1, 3, 8});
  ScaleSlice(samples, 1, 3, 0, 10);
  ScaleSlice(weights, 8, 3, 0, 0.1f);
  n.options.calibration = Network::Source(samples);
  const Value y = n.Conv("y", n.x, weights);
  n.options.fit.without = {Refinement::kOversampleInputs};
  const double with = n.QuantizedDb(y);
  n.options.fit.without.insert(Refinement::kEqualizeChannels);
  EXPECT_GT(with, n.QuantizedDb(y) + 6);
}

TEST(RefinementTest, EqualizationKeepsTheFloatFunction) {
  Network n;
  Tensor uneven = n.Normal({3, 3, 3, 4}, 0.1f);
  ScaleSlice(uneven, 1, 4, 1, 12);
  const Value clamped = n.Op("clamped", "Relu6", {n.Conv("first", n.x, uneven)});
  const Value sum = n.Op("sum", "Add", {clamped, n.Depthwise("spread", clamped, n.Normal({3, 3, 4, 1}, 0.1f))});
  const Value gated = n.Op("gated", "Mul", {n.Op("gate", "Sigmoid", {n.Conv("squeeze", sum, 4)}), sum});
  const Graph& graph = n.Ending(n.Conv("y", n.Concat("both", gated, n.Op("wave", "Sin", {n.Conv("side", n.x, 2)})), 4));
  const Tensor samples = n.Samples(32);
  ASSERT_OK_AND_ASSIGN(const Calibration calibration, CalibrateFor(graph, *InMemoryDataset({samples}), n.options.fit));
  ASSERT_OK_AND_ASSIGN(Fit fit, FitPlan(graph, calibration, WithoutTrials(n.options.fit)));
  EXPECT_FALSE(*fit.graph.Find("first")->input(1).constant() == uneven);

  n.options.validation = Network::Source(samples);
  ASSERT_OK_AND_ASSIGN(const Verification same, Verify(n.model, {.graph = std::move(fit.graph)}, n.options));
  EXPECT_GT(same.WorstDb(), 110);
}

TEST(RefinementTest, AnActivationLeavesItsTableOnlyIfThatRescuesTheResult) {
  Network n;
  Tensor expand = n.Normal({1, 1, 3, 4}), filter = n.Normal({3, 3, 4, 1});
  ScaleSlice(expand, 1, 4, 0, 40);
  ScaleSlice(filter, 1, 4, 0, 0.01f);
  const Value y = n.Depthwise("y", n.HardSwish("swish", n.Conv("expand", n.x, expand)), filter);
  EXPECT_LT(n.QuantizedDb(y), 20);
  n.options.all_integer = false;
  ASSERT_OK_AND_ASSIGN(const Quantized result, n.Quantize(y));
  EXPECT_GT(result.report.verification.WorstDb(), 28);
  EXPECT_THAT(result.report.layers,
              testing::Each(testing::Field(&NodeReport::precision, NodeReport::Precision::kInteger)));
  EXPECT_THAT(result.report.float_ops, testing::Not(testing::IsEmpty()));
}

TEST(RefinementTest, CompensatedRoundingUsesCorrelatedInputs) {
  Network n;
  n.options.fit.weight_bits = 4;
  const Value few_sources =
      n.Conv("widen", n.x, Tensor::Of<float>({1, 1, 3, 6}, {1, 1, 0, 0, 0, 0, 0, 0, 1, 1, 0, 0, 0, 0, 0, 0, 1, 1}));
  EXPECT_GT(GainOf(Refinement::kCompensateRounding, n, n.Conv("y", few_sources, 8)), 2);
}

TEST(RefinementTest, BiasCorrectionCancelsTheMeanError) {
  Network n;
  n.options.fit.weight_bits = 4;
  const Value offset = n.Op("offset", "Add", {n.Op("small", "Tanh", {n.x}), n.Scalar(3)});
  EXPECT_GT(GainOf(Refinement::kCorrectBias, n, n.Conv("y", offset, 8, 1)), 8);
}

TEST(RefinementTest, OversamplingResolvesSmallDifferencesInTheInput) {
  Network n;
  const Value faint = n.Op("faint", "Mul", {n.x, n.Const(Tensor::Vector<float>({1, 0.02f, 0.02f}))});
  const Value y = n.Conv("y", n.Op("bent", "Tanh", {faint}), Tensor::Of<float>({1, 1, 3, 1}, {0, 1, -1}));
  EXPECT_GT(GainOf(Refinement::kOversampleInputs, n, y), 11);
}

TEST(RefinementTest, RecenteringCancelsTheErrorOfAnEvenBackground) {
  Network n;
  // Nearly every pixel is 2, which falls between two codes.
  const Value background = n.Op("background", "Maximum", {n.x, n.Scalar(2)});
  const Value axes = n.Const(Tensor::Vector<int32_t>({1, 2}));
  n.options.fit.pinned_ranges["background"].whole = {0, 2 * 255 / 100.4f};
  const Value y = n.Op("y", "Mean", {n.Conv("layer", background, Tensor::Of<float>({1, 1, 3, 1}, {1, 1, 1})), axes});
  EXPECT_GT(GainOf(Refinement::kRecenterLayers, n, y), 10);
}

TEST(RefinementTest, OneThatHarmsHeldOutSamplesIsLeftOut) {
  Network n;
  Tensor misleading = n.Samples(64);
  ScaleSlice(misleading, 1, 3, 0, 0.1f);
  n.options.calibration = Network::Source(misleading);
  n.options.validation = Network::Source(n.Samples(16));
  ASSERT_OK_AND_ASSIGN(const Quantized result, n.Quantize(n.Conv("y", n.x, 4)));
  EXPECT_THAT(result.report.refinements, testing::Not(testing::Contains("equalize_channels")));
  EXPECT_GT(result.report.verification.WorstDb(), 30);
}

TEST(AccumulatorTest, ATinyChannelWithALargeBiasDoesNotOverflow) {
  for (const bool depthwise : {false, true}) {
    Network n;
    Tensor weights = n.Normal(depthwise ? Dims{3, 3, 3, 1} : Dims{3, 3, 3, 3}, 0.3f);
    ScaleSlice(weights, 1, 3, 0, 1e-9f);
    const Value product = depthwise ? n.Depthwise("layer", n.x, weights) : n.Conv("layer", n.x, weights);
    EXPECT_GT(n.QuantizedDb(n.Op("y", "BiasAdd", {product, n.Const(Tensor::Vector<float>({5, 0, 0}))})), 40);
  }
}

TEST(OutputsTest, ConcatenatedResultsKeepTheirOwnScales) {
  Network n;
  const Value boxes = n.Conv("boxes", n.x, n.Normal({1, 1, 3, 1}, 640));
  const Value both = n.Concat("both", boxes, n.Op("scores", "Sigmoid", {n.Conv("logits", n.x, 1)}));
  const Value weighted = n.Op("y", "Mul", {both, n.Const(Tensor::Vector<float>({1.0f / 640, 1}))});
  EXPECT_GT(n.QuantizedDb(weighted), 35);
}

TEST(SharedWeightsTest, AreStoredOnce) {
  Network n;
  const Value weights = n.Const(n.Normal({3, 3, 64, 64}, 0.05f));
  Value y = n.Conv("first", n.x, 64, 1);
  for (int step = 0; step < 4; ++step) y = n.Relu("relu", n.Op("step", "Conv2D", {y, weights}, Network::Sliding()));
  ASSERT_OK_AND_ASSIGN(const Quantized result, n.Quantize(y));
  EXPECT_LT(result.bytes.size(), 2 * weights.constant()->size());
}

TEST(DeterminismTest, BytesDoNotDependOnThreads) {
  Network n({24, 24, 3});
  const Value y = n.Conv("y", n.Relu("b", n.Conv("second", n.Relu("a", n.Conv("first", n.x, 24)), 24)), 8);
  ASSERT_OK_AND_ASSIGN(const Quantized alone, n.Quantize(y));
  n.options.fit.run.threads = 3;
  ASSERT_OK_AND_ASSIGN(const Quantized threaded, n.Quantize(y));
  EXPECT_TRUE(alone.bytes == threaded.bytes);
}

}  // namespace
}  // namespace quantize
