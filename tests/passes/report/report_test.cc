#include "passes/report.h"

#include <nlohmann/json.hpp>
#include <numeric>

#include "passes/report/make_report.h"
#include "rewriter/formats/files.h"
#include "tests/pipeline/network.h"

namespace quantize {
namespace {

using Json = nlohmann::json;
using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::Gt;
using testing::HasSubstr;
using testing::Lt;
using testing::Not;

struct Reported {
  absl::StatusOr<Quantized> result;
  std::string text;
  Json json;

  Json Step(const std::string& name) const {
    for (const Json& step : json.at("steps")) {
      if (step.at("name") == name) return step;
    }
    ADD_FAILURE() << "no step " << name << " in " << text;
    return {};
  }
  double Own(const std::string& name) const { return Step(name).at("own_sqnr_db"); }
  double Accumulated(const std::string& name) const { return Step(name).at("accumulated_sqnr_db"); }
  std::vector<std::string> Each(const char* list, const char* field) const {
    std::vector<std::string> values;
    for (const Json& element : json.at(list)) values.push_back(element.at(field));
    return values;
  }
};

Reported ReportOn(Network& n, Value output, bool calibrates = true) {
  Reported reported;
  n.Ending(output);
  if (calibrates && !n.options.calibration) n.options.calibration = Network::Source(n.Samples(64));
  QuantizeOptions options = n.options;
  options.report = [&](const std::string& json) {
    reported.text = json;
    return absl::OkStatus();
  };
  reported.result = Quantize(n.model, options);
  EXPECT_NE(reported.text, "") << reported.result.status();
  reported.json = Json::parse(reported.text);
  return reported;
}

Value Residual(Network& n) {
  const Value a = n.Relu("a/relu", n.Conv("a", n.x, 8));
  const Value sum = n.Op("sum", "Add", {n.Conv("b", a, 8), a});
  return n.Op("y", "Softmax", {n.Conv("c", n.HardSwish("swish", sum), 4)});
}

class ReportTargetTest : public testing::TestWithParam<std::string> {};

TEST_P(ReportTargetTest, LeavesTheBytesAloneAndAgreesWithVerification) {
  Network n;
  n.options.target = TargetNames().at(GetParam());
  const Reported reported = ReportOn(n, Residual(n));
  ASSERT_OK(reported.result);
  ASSERT_OK_AND_ASSIGN(const Quantized plain, Quantize(n.model, n.options));
  EXPECT_TRUE(plain.bytes == reported.result->bytes);
  EXPECT_EQ(reported.json["size"]["result_bytes"], plain.bytes.size());
  EXPECT_EQ(reported.json["settings"]["target"], GetParam());
  EXPECT_EQ(reported.json["verdict"]["status"], "passed");
  if (n.options.target == Target::kFloat) {
    EXPECT_EQ(reported.json["measurement"]["samples"], 0);
    EXPECT_EQ(reported.Step("a")["precision"], "float");
    EXPECT_EQ(reported.Step("a")["layer"], true);
    return;
  }
  EXPECT_NEAR(reported.Accumulated("c"), *plain.report.verification.comparisons.back().sqnr_db, 0.5);
}

INSTANTIATE_TEST_SUITE_P(All, ReportTargetTest, testing::Values("eightbit", "classic", "onnx", "fake-quant", "float"));

TEST(ReportTest, GroupsTheNodesThatShareARounding) {
  Network n;
  n.options.fit.effort = Effort::kFast;
  n.options.fit.without = {Refinement::kEqualizeChannels};
  const Reported reported = ReportOn(n, Residual(n));
  EXPECT_THAT(reported.Each("steps", "name"), ElementsAre("x", "a", "b", "sum", "swish", "c", "y"));
  EXPECT_THAT(reported.Each("steps", "precision"),
              ElementsAre("none", "integer", "integer", "integer", "integer", "integer", "float"));
  EXPECT_EQ(reported.Step("sum")["inputs"], Json({1, 2}));
  EXPECT_EQ(reported.Step("a")["nodes"].back()["op"], "Relu");
  EXPECT_THAT(reported.Step("y")["reason"].get<std::string>(), HasSubstr("no integer layer comes after"));
}

TEST(ReportTest, MeasuresRoundingAndClippingAsTheoryHasThem) {
  Network n;
  const Tensor samples = n.Samples(32);
  n.options.validation = Network::Source(samples);
  n.options.fit.pinned_ranges["x"].whole = {-6, 6};
  const Value y = n.Conv("y", n.x, 4);
  // Noise that is uniform over one step, on a signal of power 1.
  const Reported wide = ReportOn(n, y, /*calibrates=*/false);
  EXPECT_NEAR(wide.Own("x"), -10 * std::log10(std::pow(wide.Step("x")["range"]["scale"].get<double>(), 2) / 12), 0.3);
  EXPECT_EQ(wide.Step("x")["range"]["source"], "given");

  n.options.fit.pinned_ranges["x"].whole = {-1, 1};
  const Reported narrow = ReportOn(n, y, /*calibrates=*/false);
  const Json histogram = narrow.Step("x")["histogram"];
  const std::vector<int64_t> counts = histogram["counts"];
  EXPECT_EQ(std::accumulate(counts.begin(), counts.end(), histogram["zeros"].get<int64_t>()), samples.size());
  EXPECT_NEAR(histogram["clipped"].get<double>() / static_cast<double>(samples.size()), 0.317, 0.02);
  EXPECT_THAT(narrow.Each("advice", "id"), Contains("ranges_clip"));
}

TEST(ReportTest, TellsWhereErrorArisesFromWhereItShowsWhenVerificationFails) {
  Network n;
  n.options.min_sqnr_db = 12;
  n.options.fit.pinned_ranges["b/relu"].whole = {0, 1000};
  const Value b = n.Relu("b/relu", n.Conv("b", n.Relu("a/relu", n.Conv("a", n.x, 8)), 8));
  n.options.fit.effort = Effort::kFast;
  const Reported reported = ReportOn(n, n.Conv("c", b, 4));
  EXPECT_EQ(reported.result.status().code(), kVerificationFailed);
  EXPECT_EQ(reported.json["verdict"]["status"], "failed");
  EXPECT_THAT(reported.Accumulated("a"), Gt(30));
  EXPECT_THAT(reported.Own("b"), Lt(6));
  EXPECT_THAT(reported.Own("c"), Gt(40));
  EXPECT_THAT(reported.Accumulated("c"), Lt(6));
  EXPECT_THAT(reported.Each("advice", "id"),
              AllOf(Contains("ranges_wide"), Contains("allow_float"), Contains("keep_float")));
}

TEST(ReportTest, DescribesWhatTheGuardChose) {
  Network n;
  n.options.all_integer = false;
  const Reported reported = ReportOn(n, FragileNetwork(n));
  ASSERT_OK(reported.result);
  EXPECT_EQ(reported.Step("fragile")["precision"], "float");
  EXPECT_THAT(reported.Step("fragile")["alone_sqnr_db"].get<double>(), Lt(20));
  EXPECT_NEAR(reported.Accumulated("y"), reported.result->report.verification.WorstDb(), 0.1);
}

TEST(ReportTest, TracesTheOutputsNoiseBackWhereTheGuardDidNotMeasure) {
  Network n;
  n.options.fit.effort = Effort::kFast;
  n.options.fit.pinned_ranges["a/relu"].whole = {0, 60};
  const Value b = n.Conv("b[0]", n.Relu("a/relu", n.Conv("a", n.x, 8)), 8);
  const Reported reported = ReportOn(n, n.Conv("d", n.Relu("c/relu", n.Conv("c", n.Relu("b/relu", b), 8)), 4));
  for (const Json& advice : reported.json["advice"]) {
    if (advice["id"] != "keep_float") continue;
    EXPECT_THAT(advice["arguments"].get<std::vector<std::string>>(), AllOf(Contains("b\\[0]"), Not(Contains("d"))));
  }
  EXPECT_THAT(reported.Each("advice", "id"), Contains("keep_float"));
}

TEST(ReportTest, CountsRoundingAtRunTimeWithoutData) {
  Network n;
  // These weights are exact, so all error is that of the input's rounding.
  const Reported reported = ReportOn(n, n.Conv("y", n.x, Tensor::Of<float>({1, 1, 3, 1}, {1, -1, 1})), false);
  EXPECT_EQ(reported.Step("y")["precision"], "integer_dynamic");
  EXPECT_THAT(reported.Own("y"), AllOf(Gt(35), Lt(65)));
  EXPECT_EQ(reported.json["advice"][0]["id"], "calibrate");
}

TEST(ReportTest, CountsLearnedRoundingButNotLearnedClipping) {
  Network n;
  const auto learned = [&](Value value, float low, float high) {
    return n.Op("quantizer", "FakeQuantWithMinMaxVars", {value, n.Scalar(low), n.Scalar(high)}, {});
  };
  const Value weights = learned(n.Const(n.Normal({3, 3, 3, 4}, 0.2f)), -1, 1);
  const Value layer = n.Op("layer", "Conv2D", {learned(n.x, -1, 1), weights}, Network::Sliding());
  const Reported reported = ReportOn(n, learned(layer, 0, 1), /*calibrates=*/false);
  EXPECT_EQ(reported.Step("layer")["range"]["source"], "learned");
  EXPECT_THAT(reported.Step("layer")["histogram"]["clipped"].get<int>(), Gt(0));
  EXPECT_THAT(reported.Own("layer"), AllOf(Gt(30), Lt(50)));
  EXPECT_THAT(reported.Accumulated("layer"), AllOf(Gt(30), Lt(50)));
}

TEST(ReportTest, MeasuresUpToAnUnknownOp) {
  Network n;
  const Reported reported = ReportOn(n, n.Op("z", "Tanh", {n.Op("y", "Mystery", {n.Conv("layer", n.x, 4)})}));
  EXPECT_THAT(reported.Accumulated("layer"), Gt(30));
  EXPECT_TRUE(reported.Step("z").at("accumulated_sqnr_db").is_null());
}

TEST(ReportTest, NoNameBreaksOutOfTheJsonOrThePage) {
  Network n;
  const Reported reported = ReportOn(n, n.Conv("y", n.Conv("</script><!--\"\\\xff", n.x, 4), 4));
  EXPECT_THAT(reported.Each("steps", "name"), Contains("</script><!--\"\\\uFFFD"));
  ASSERT_OK_AND_ASSIGN(const std::string page, ReportPage(reported.text));
  EXPECT_THAT(page, AllOf(HasSubstr("\\u003c/script>\\u003c!--"), Not(HasSubstr("<!--")), Not(HasSubstr("\xff"))));
}

TEST(ReportTest, RefusesWhatIsNoReportOrANewerOne) {
  for (const char* text : {"", "[]", "{}", R"({"schema": "quantize.report", "schema_version": 1)"}) {
    EXPECT_THAT(std::string(ReportPage(text).status().message()), HasSubstr("not a whole report")) << text;
  }
  EXPECT_THAT(std::string(ReportPage(R"({"schema": "quantize.report", "schema_version": 99})").status().message()),
              HasSubstr("newer"));
}

// The JSON type of each field that is not null, by a path that leaves out list indices.
void CollectTypes(const Json& json, const std::string& path, std::map<std::string, std::string>& types) {
  if (!json.is_null() || !types.contains(path)) types[path] = json.type_name();
  if (!json.is_structured()) return;
  for (const auto& item : json.items())
    CollectTypes(item.value(), path + "/" + (json.is_object() ? item.key() : "*"), types);
}

// Programs that read stored reports rely on this. Add fields to the stored report; never take one away.
TEST(ReportTest, HasTheFieldsOfTheStoredReportOfItsVersion) {
  ASSERT_OK_AND_ASSIGN(const std::string stored,
                       ReadFile(absl::StrCat(QUANTIZE_STORED_REPORTS, "/version_", kReportSchemaVersion, ".json")));
  std::map<std::string, std::string> promised, present;
  CollectTypes(Json::parse(stored), "", promised);

  Network n({4});
  const Value hidden = n.Op("hidden", "MatMul", {n.x, n.Const(n.Normal({4, 8}))});
  const Value y = n.Op("y", "MatMul", {n.Relu("relu", hidden), n.Const(n.Normal({8, 3}))});
  n.options.validation = Network::Source(n.Samples(4));
  n.options.labels = {0, 1, 2, 0};
  n.options.min_sqnr_db = 99;
  n.options.fit.weight_bits = 3;
  n.options.keep_float = {"y"};
  CollectTypes(ReportOn(n, y).json, "", present);
  for (const auto& [path, type] : promised) {
    // This model gives no cause for notes or remarks.
    if (path.starts_with("/notes/") || path.starts_with("/remarks/") || path.starts_with("/refinements/")) continue;
    EXPECT_THAT(present[path], testing::AnyOf(type, "null")) << path;
  }
}

}  // namespace
}  // namespace quantize
