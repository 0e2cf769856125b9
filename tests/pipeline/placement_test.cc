#include "passes/quantize/placement.h"

#include "passes/quantize/signs.h"
#include "tests/pipeline/network.h"

namespace quantize {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

std::vector<std::string> SiteNames(const Graph& graph, const PlacementOptions& options = {}) {
  std::vector<std::string> names;
  for (const Site& site : PlaceQuantizers(graph, options).sites) names.push_back(site.value.name());
  return names;
}

TEST(PlacementTest, QuantizesAfterTheActivationAndLeavesBothEndsInFloat) {
  Network n;
  const Value normalized = n.Op("normalized", "Sub", {n.Op("scaled", "Mul", {n.x, n.Scalar(2)}), n.Scalar(1)});
  const Value last = n.Conv("last", n.Relu("relu", n.Conv("first", normalized, 4)), 4);
  EXPECT_THAT(SiteNames(n.Ending(n.Op("y", "Sigmoid", {last}))), ElementsAre("normalized", "relu"));
}

TEST(PlacementTest, RoundsLayerAdditionAndActivationOnce) {
  Network n;
  const Value skip = n.Conv("first", n.x, 4);
  const Value sum = n.Relu("relu", n.Op("sum", "Add", {n.Conv("second", skip, 4), skip}));
  EXPECT_THAT(SiteNames(n.Ending(n.Conv("last", sum, 4))), ElementsAre("x", "first", "relu"));
}

TEST(PlacementTest, TakesASpelledOutActivationAsOneTable) {
  Network n;
  const Graph& graph = n.Ending(n.Conv("last", n.HardSwish("swish", n.Conv("first", n.x, 4)), 4));
  EXPECT_THAT(SiteNames(graph), ElementsAre("x", "first", "swish"));
  const Placement placement = PlaceQuantizers(graph);
  EXPECT_EQ(placement.sites.back().producer.kind, Computation::Kind::kTable);
  EXPECT_THAT(placement.float_ops, IsEmpty());
}

TEST(PlacementTest, SharesAConcatenationsRangeOnlyWithOperandsThatNothingElseReads) {
  Network n;
  const Value shared = n.Conv("shared", n.x, 4);
  const Placement placement =
      PlaceQuantizers(n.Ending(n.Conv("last", n.Concat("both", shared, n.Conv("own", shared, 4)), 4)));
  ASSERT_EQ(placement.sites.size(), 4);
  EXPECT_EQ(placement.sites[1].range_owner, 1);
  EXPECT_EQ(placement.sites[2].range_owner, 3);
}

TEST(PlacementTest, ListsAnOpWithNoIntegerFormBetweenLayers) {
  Network n;
  const Graph& graph = n.Ending(n.Conv("last", n.Op("softmax", "Softmax", {n.Conv("first", n.x, 4)}), 4));
  EXPECT_THAT(SiteNames(graph), ElementsAre("x", "softmax"));
  const Placement placement = PlaceQuantizers(graph);
  ASSERT_EQ(placement.float_ops.size(), 1);
  EXPECT_THAT(placement.float_ops[0].reason, HasSubstr("no integer form"));
}

TEST(PlacementTest, RoundsAnActivationWithChannelSlopesOnce) {
  Network n;
  const Value first = n.Conv("first", n.x, 4);
  const Value negative =
      n.Op("sloped", "Mul", {n.Op("below", "Minimum", {first, n.Scalar(0)}), n.Const(n.Normal({4}))});
  const Value prelu = n.Op("prelu", "Add", {n.Relu("above", first), negative});
  EXPECT_THAT(SiteNames(n.Ending(n.Conv("last", prelu, 4))), ElementsAre("x", "prelu"));
}

TEST(PlacementTest, AddsNothingWhereARangeWasLearned) {
  Network n;
  const Value learned = n.Op("learned", "FakeQuantWithMinMaxArgs", {n.Conv("first", n.x, 4)}, {});
  EXPECT_THAT(SiteNames(n.Ending(n.Conv("last", learned, 4))), ElementsAre("x"));
}

TEST(PlacementTest, GivesAFloatLayerNoQuantizer) {
  Network n;
  const Graph& graph = n.Ending(n.Conv("last", n.Relu("relu", n.Conv("first", n.x, 4)), 4));
  EXPECT_THAT(SiteNames(graph, {{{"first", "asked"}}}), ElementsAre("relu"));
  EXPECT_THAT(SiteNames(graph, {{{"last", "asked"}}}), ElementsAre("x"));
}

TEST(SignsTest, FollowsNonNegativeValuesThroughOps) {
  Network n;
  const Value relu = n.Relu("relu", n.x);
  const Value both = n.Concat("both", relu, n.Op("gate", "Sigmoid", {n.x}));
  const Value swish = n.HardSwish("swish", n.x);
  const Value negated = n.Op("negated", "Mul", {relu, n.Scalar(-1)});
  const NodeSet known = FindNonNegative(n.model.graph);
  EXPECT_TRUE(known[*both.node]);
  EXPECT_FALSE(known[*swish.node]);
  EXPECT_FALSE(known[*negated.node]);
}

}  // namespace
}  // namespace quantize
