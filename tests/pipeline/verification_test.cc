#include "passes/samples/labels.h"
#include "passes/samples/workload.h"
#include "tests/pipeline/network.h"

namespace quantize {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::IsEmpty;

auto Named(const char* name) { return Field(&Comparison::name, name); }
auto Verified(const char* name) { return AllOf(Named(name), Field(&Comparison::unverified, IsEmpty())); }
auto Unverified(const char* name, const char* why) {
  return AllOf(Named(name), Field(&Comparison::unverified, HasSubstr(why)));
}

std::vector<std::string> FloatLayers(const Report& report) {
  std::vector<std::string> names;
  for (const NodeReport& layer : report.layers) {
    if (layer.precision == NodeReport::Precision::kFloat) names.push_back(layer.name);
  }
  return names;
}

TEST(VerificationTest, JudgesWhatEntersAFinalSoftmaxOnHeldOutSamples) {
  Network n;
  ASSERT_OK_AND_ASSIGN(const Quantized result, n.Quantize(n.Op("y", "Softmax", {n.Conv("logits", n.x, 4)})));
  EXPECT_THAT(result.report.verification.comparisons, ElementsAre(Verified("y"), Verified("y before Softmax")));
  EXPECT_THAT(result.report.verification.source, HasSubstr("held-out"));
  EXPECT_EQ(result.report.verification.samples, 8);
}

TEST(VerificationTest, CoversAllThatLiesBeforeAnUnknownOp) {
  Network n;
  ASSERT_OK_AND_ASSIGN(const Quantized result, n.Quantize(n.Op("y", "Mystery", {n.Conv("layer", n.x, 4)})));
  EXPECT_THAT(result.report.verification.comparisons,
              ElementsAre(Unverified("y", "Mystery"), Verified("input 0 of Mystery #1")));
  EXPECT_THAT(result.report.verification.WorstDb(), AllOf(testing::Gt(35), testing::Lt(60)));
}

TEST(VerificationTest, JudgesScoresAndNotClassNumbersTurnedIntoFloats) {
  Network n;
  const Value classes = n.Op("classes", "ArgMax", {n.Conv("scores", n.x, 40), n.Const(Tensor::Scalar<int32_t>(3))});
  ASSERT_OK_AND_ASSIGN(const Quantized result,
                       n.Quantize(n.Op("y", "Cast", {classes}, {{"SrcT", DType::kInt64}, {"DstT", DType::kFloat}})));
  EXPECT_THAT(result.report.verification.comparisons,
              ElementsAre(Unverified("y", "near ties"), Verified("input 0 of ArgMax #1")));
}

TEST(VerificationTest, DoesNotVouchForAResultThatIgnoresItsInput) {
  Network n;
  const Value faint = n.Conv("faint", n.x, n.Normal({1, 1, 3, 2}, 1e-5f));
  ASSERT_OK_AND_ASSIGN(const Quantized result,
                       n.Quantize(n.Op("y", "BiasAdd", {faint, n.Const(Tensor::Vector<float>({1, 2}))})));
  EXPECT_THAT(result.report.verification.comparisons, ElementsAre(Unverified("y", "hardly varies")));
}

TEST(VerificationTest, MakesUpSamplesForOpenSizes) {
  Network n({kUnknownDim, kUnknownDim, 3});
  n.Ending(n.Conv("y", n.x, 4));
  ASSERT_OK_AND_ASSIGN(const Quantized result, Quantize(n.model, n.options));
  EXPECT_THAT(result.report.verification.source, HasSubstr("synthetic"));
  EXPECT_THAT(result.report.verification.comparisons, ElementsAre(Verified("y")));
  EXPECT_EQ(ToString(result.report.inputs[0].type), "float[?,?,?,3]");
}

TEST(VerificationTest, CatchesAGraphThatComputesSomethingElse) {
  Network right, wrong;
  right.Ending(right.Conv("y", right.x, 4));
  wrong.Normal({1});
  wrong.Ending(wrong.Conv("y", wrong.x, 4));
  ASSERT_OK_AND_ASSIGN(const Verification verification, Verify(right.model, wrong.model));
  EXPECT_EQ(Judge(verification, {}).code(), kVerificationFailed);
}

TEST(GuardTest, RefusesAndNamesTheLayerWhenAllMustBeInteger) {
  Network n;
  n.options.min_sqnr_db = 12;
  const absl::StatusOr<Quantized> result = n.Quantize(FragileNetwork(n));
  EXPECT_EQ(result.status().code(), kVerificationFailed);
  EXPECT_THAT(ErrorOf(result), testing::ContainsRegex("quantized\\):\n +[-0-9.]+ dB  fragile"));
}

TEST(GuardTest, KeepsOnlyTheHarmfulLayerInFloat) {
  Network n;
  n.options.all_integer = false;
  ASSERT_OK_AND_ASSIGN(const Quantized result, n.Quantize(FragileNetwork(n)));
  EXPECT_THAT(FloatLayers(result.report), testing::AnyOf(ElementsAre("fragile"), ElementsAre("pair", "fragile")));
  EXPECT_GE(result.report.verification.WorstDb(), 20);
}

TEST(GuardTest, FindsOneHarmfulLayerAmongHundredsInFewTrials) {
  Network n({2, 2, 3});
  n.options.all_integer = false;
  n.options.fit.effort = Effort::kFast;
  int trials = 0;
  n.options.fit.run.progress = [&](absl::string_view task, int64_t, int64_t) {
    trials += task == "finding harmful layers" ? 1 : 0;
  };
  Value y = n.Conv("narrow", FragileNetwork(n), 1, 1);
  for (int i = 0; i < 400; ++i) y = n.Conv("copy", y, Tensor::Of<float>({1, 1, 1, 1}, {-1}));
  ASSERT_OK_AND_ASSIGN(const Quantized result, n.Quantize(y));
  EXPECT_THAT(FloatLayers(result.report), testing::AnyOf(ElementsAre("fragile"), ElementsAre("pair", "fragile")));
  EXPECT_THAT(trials, AllOf(testing::Gt(0), testing::Lt(100)));
}

TEST(WorkloadTest, CountsEachPositionOfAFlattenedSequence) {
  Network n({10, 4});
  const Value rows = n.Op("rows", "Reshape", {n.x, n.Const(Tensor::Vector<int32_t>({-1, 4}))});
  const Value first = n.Op("first", "MatMul", {rows, n.Const(n.Normal({4, 6}))});
  const Value second = n.Op("second", "MatMul", {n.Relu("relu", first), n.Const(n.Normal({6, 2}))});
  EXPECT_EQ(MultiplyAdds(n.Ending(second)), 10 * (4 * 6 + 6 * 2));
}

TEST(GuardTest, StaysWithinAQuarterOfTheWork) {
  Network n;
  n.options.all_integer = false;
  n.options.min_sqnr_db = 90;
  EXPECT_EQ(n.Quantize(n.Conv("y", n.Relu("relu", n.Conv("first", n.x, 4)), 4)).status().code(), kVerificationFailed);
}

TEST(GuardTest, HoldsATopOneBudget) {
  Network n({1, 1, 3});
  const Value y = FragileNetwork(n);
  n.Ending(y);
  n.options.validation = Network::Source(n.Samples(300));
  ASSERT_OK_AND_ASSIGN(const NamedTensors exact, RunModel(n.model, n.options.validation));
  n.options.labels = ClassesOf(exact[0].second);
  EXPECT_THAT(ErrorOf(n.Quantize(y)), HasSubstr("top-1 falls from 100.00%"));
  n.options.all_integer = false;
  n.options.max_top1_loss = 3;
  ASSERT_OK_AND_ASSIGN(const Quantized result, n.Quantize(y));
  EXPECT_GE(result.report.verification.top1->candidate_percent, 97);
}

TEST(KeepFloatTest, TakesPatternsAndRefusesOneThatMatchesNothing) {
  Network n;
  const Value y = n.Conv("head/conv", n.Relu("relu", n.Conv("body/conv", n.x, 4)), 4);
  n.options.keep_float = {"head/*"};
  ASSERT_OK_AND_ASSIGN(const Quantized result, n.Quantize(y));
  EXPECT_THAT(FloatLayers(result.report), ElementsAre("head/conv"));
  n.options.keep_float = {"tail/*"};
  EXPECT_THAT(ErrorOf(n.Quantize(y)), HasSubstr("'tail/*' matches no node"));
}

TEST(Batches, FillAFixedBatchBesideAScalarInput) {
  Network n({3}, /*batch=*/2);
  n.model.graph.header().producer = 175;
  const Value gain = n.Op("gain", "Placeholder", {}, {{"dtype", DType::kFloat}, {"shape", Shape::Scalar()}});
  n.model.graph.SetInputs({n.x.node, gain.node});
  const auto data = InMemoryDataset({n.Samples(2), Tensor::Vector<float>({5, 7})});
  ASSERT_OK_AND_ASSIGN(const Batch batch, ReadBatch(n.model.graph, *data, 0, 2));
  EXPECT_EQ(batch.samples, 1);
  EXPECT_EQ(batch.feeds[0].dims(), Dims({2, 3}));
  EXPECT_TRUE(batch.feeds[1] == Tensor::Scalar(5.0F));
}

}  // namespace
}  // namespace quantize
