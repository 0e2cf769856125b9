#include <limits>

#include "passes/quantize/histogram_ranges.h"
#include "rewriter/ops/grid.h"
#include "tests/pipeline/network.h"

namespace quantize {
namespace {

using testing::AllOf;
using testing::HasSubstr;

TEST(RangeOnGridTest, HoldsZeroOnACodeAndIsLeftAloneByFakeQuant) {
  for (const Range observed : {Range{-0.5f, 2.5f}, Range{3, 7}, Range{-9, -1}, Range{0, 0}, Range{-1, 1}}) {
    const Range range = RangeOnGrid(observed);
    const Grid grid = NudgedGrid(range.min, range.max);
    EXPECT_GT(grid.scale, 0);
    EXPECT_LE(grid.low(), std::min(observed.min, 0.0f) + 1e-6f);
    EXPECT_GE(grid.high(), std::max(observed.max, 0.0f) - 1e-6f);
    EXPECT_NEAR(grid.low(), range.min, 1e-6);
  }
}

TEST(HistogramRangesTest, ClipALongTailButNotTheBulk) {
  Network n;
  Tensor values = n.Normal({2'000'000});
  values.mutable_floats()[0] = 20;
  Histogram histogram{.range = {-6, 20}};
  histogram.Add(values);
  for (const Range range : {LeastSquaresRange(histogram), PercentileRange(histogram), EntropyRange(histogram)}) {
    EXPECT_THAT(range.max, AllOf(testing::Gt(3), testing::Lt(12)));
    EXPECT_LT(range.min, -3);
  }
}

TEST(RangesFileTest, ReadsBackExactlyAndNamesWhatIsWrong) {
  const ActivationRanges ranges = {{"a/\"b\":1", {{-0.1f, 1e-7f}, {{0, 1.0f / 3}}}}, {"c", {{0, 6}}}};
  ASSERT_OK_AND_ASSIGN(const ActivationRanges read, ParseRanges(SerializeRanges(ranges)));
  EXPECT_TRUE(read == ranges);
  EXPECT_THAT(ErrorOf(ParseRanges(R"({"version": 1, "ranges": {"c": {"min": 2, "max": 1}}})")), HasSubstr("'c'"));
  EXPECT_THAT(ErrorOf(ParseRanges("{\n oops")), HasSubstr("line 2"));
}

TEST(PinnedRangesTest, ReproduceTheGraphWithoutData) {
  Network n;
  n.options.fit.effort = Effort::kFast;
  ASSERT_OK_AND_ASSIGN(const Quantized calibrated,
                       n.Quantize(n.Conv("last", n.HardSwish("swish", n.Conv("first", n.x, 8)), 4)));
  n.options.calibration = nullptr;
  n.options.fit.pinned_ranges = calibrated.ranges;
  ASSERT_OK_AND_ASSIGN(const Quantized pinned, Quantize(n.model, n.options));
  EXPECT_TRUE(pinned.bytes == calibrated.bytes);
  n.options.fit.pinned_ranges["typo"] = {};
  EXPECT_THAT(ErrorOf(Quantize(n.model, n.options)), HasSubstr("'typo'"));
}

TEST(CalibrationTest, NamesTheTensorAndSampleThatIsNotFinite) {
  Network n;
  Tensor samples = n.Samples(40);
  samples.Rows(17, 1).mutable_floats()[5] = std::numeric_limits<float>::infinity();
  n.options.calibration = Network::Source(samples);
  EXPECT_THAT(ErrorOf(n.Quantize(n.Conv("y", n.x, 4))), AllOf(HasSubstr("sample 17"), HasSubstr("'x'")));
}

TEST(CalibrationTest, CopesWithATensorThatIsAlwaysZero) {
  Network n;
  const Value dead = n.Relu("dead", n.Conv("silent", n.x, Tensor(DType::kFloat, {1, 1, 3, 4})));
  EXPECT_GT(n.QuantizedDb(n.Op("y", "Add", {n.Conv("a", dead, 4), n.Conv("b", n.x, 4)})), 35);
}

TEST(CalibrationTest, KeepsSentinelsOutOfRanges) {
  Network n;
  const Value paddings = n.Const(Tensor::Of<int32_t>({4, 2}, {0, 0, 1, 1, 1, 1, 0, 0}));
  const Value padded =
      n.Op("padded", "PadV2", {n.Conv("first", n.x, 4), paddings, n.Scalar(std::numeric_limits<float>::lowest())});
  Attrs window = Network::Sliding();
  window["ksize"] = Ints{1, 3, 3, 1};
  window["padding"] = std::string("VALID");
  EXPECT_GT(n.QuantizedDb(n.Conv("last", n.Op("pool", "MaxPool", {padded}, window), 4)), 33);

  TensorStatistics masked;
  ASSERT_TRUE(masked.Add(Tensor::Vector<float>({-1e9f, -2, 3})));
  EXPECT_TRUE(masked.Observed() == (Range{-2, 3}));
}

TEST(CalibrationTest, FeedsAFixedBatchInSlicesAndLeavesItsFillingOut) {
  Network free, fixed({8, 8, 3}, 5);
  const Tensor samples = Network().Samples(7);
  std::vector<ActivationRanges> ranges;
  for (Network* n : {&free, &fixed}) {
    n->options.fit.range_method = RangeMethod::kMse;
    ASSERT_OK_AND_ASSIGN(const Calibration calibration,
                         CalibrateFor(n->Ending(n->Conv("y", n->x, 4)), *InMemoryDataset({samples}), n->options.fit));
    EXPECT_EQ(calibration.tensors.at("x").positions, 7 * 8 * 8);
    ranges.push_back(ChooseRanges(calibration, RangeMethod::kMse));
  }
  EXPECT_TRUE(ranges[0] == ranges[1]);
}

TEST(RangesWithoutDataTest, ComeFromBatchNormAndLeaveTheRestToRunTime) {
  Network n;
  const auto filled = [&](float value) { return n.Const(Tensor::Vector(std::vector<float>(4, value))); };
  const Value norm =
      n.Op("norm", "FusedBatchNorm", {n.Conv("first", n.x, 4), filled(2), filled(10), filled(0), filled(1)},
           {{"T", DType::kFloat}, {"is_training", false}});
  Value y = norm;
  for (const char* name : {"a", "b", "c", "d"})
    y = n.Op(name + std::string("/leaky"), "LeakyRelu", {n.Conv(name, y, 4)});
  n.Ending(y);
  n.options.input_ranges = {{"x", {-3, 3}}};
  ASSERT_OK_AND_ASSIGN(const Quantized result, Quantize(n.model, n.options));
  EXPECT_TRUE(result.ranges.at("x").whole == (Range{-3, 3}));
  EXPECT_THAT(result.ranges.at("norm").whole.max, AllOf(testing::Gt(10 + 2 * 2), testing::Lt(10 + 12 * 2)));
  EXPECT_EQ(result.report.layers[1].precision, NodeReport::Precision::kInteger);
  EXPECT_EQ(result.report.layers[4].precision, NodeReport::Precision::kIntegerWithRunTimeRange);
}

}  // namespace
}  // namespace quantize
