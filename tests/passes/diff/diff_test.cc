#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "absl/strings/str_split.h"
#include "passes/golden_matchers.h"
#include "rewriter/formats/files.h"
#include "rewriter/graph/suggestions.h"
#include "tests/support/status_matchers.h"

namespace quantize {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;

const fs::path kExample = QUANTIZE_SOURCE_DIR "/golden_graphs/example";
const fs::path kSavedModel = QUANTIZE_SOURCE_DIR "/tests/formats/testdata/saved_model";

// Each line is "name Op inputs...".
Graph Sketch(absl::string_view text) {
  std::vector<NodeSpec> specs;
  for (const absl::string_view line : absl::StrSplit(text, ';')) {
    const std::vector<std::string> words = absl::StrSplit(line, ' ', absl::SkipEmpty());
    specs.push_back({{words[0], words[1]}, {words.begin() + 2, words.end()}});
  }
  return Graph::FromSpecs(std::move(specs)).value();
}

Graph WithAttr(const char* op, const char* name, Attr value) {
  Graph graph;
  graph.Add({"n", op, {{name, std::move(value)}}});
  return graph;
}

Graph Constant(Tensor value) { return WithAttr("Const", "value", std::move(value)); }

std::string Review(const Graph& before, const Graph& after, const DiffOptions& options = {}) {
  const std::string text = FormatDiff(DiffGraphs(before, after, options));
  return text.empty() ? "" : text.substr(text.find("@@\n") + 3);
}

// In another order, and if asked with other names for all that is read by something.
Graph Shuffled(const Graph& graph, bool rename) {
  std::vector<const Node*> nodes = graph.nodes();
  std::shuffle(nodes.begin(), nodes.end(), std::mt19937());
  std::vector<NodeSpec> specs;
  for (const Node* node : nodes) {
    NodeSpec& spec = specs.emplace_back(NodeSpec{node->info()});
    for (const Value input : node->inputs()) spec.inputs.push_back(input.name());
    for (const Node* control : node->control_inputs()) spec.inputs.push_back("^" + control->name());
    std::reverse(spec.inputs.begin() + node->num_inputs(), spec.inputs.end());
  }
  Graph result = Graph::FromSpecs(std::move(specs)).value();
  for (const Node* node : result.nodes()) {
    const bool is_read = !node->uses().empty() || !node->control_outputs().empty();
    if (rename && is_read && !node->Is("Placeholder")) result.Rename(*node, absl::StrCat("node", node->id()));
  }
  return result;
}

TEST(DiffTest, ShowsEditsAsAReviewWould) {
  const char* base = "x Placeholder; a Relu x; y Add a x";
  const std::pair<const char*, const char*> cases[] = {
      {"y Add a:0 x; a Relu x; x Placeholder", ""},
      {"x Placeholder; a Tanh x; y Add a x", "-a = Relu(x)\n+a = Tanh(x)\n1 changed, 2 the same\n"},
      {"x Placeholder; a Relu x; y Add x a", "-y = Add(a, x)\n+y = Add(x, a)\n1 changed, 2 the same\n"},
      {"x Placeholder; a Relu x; y Add a:1 x", "-y = Add(a, x)\n+y = Add(a:1, x)\n1 changed, 2 the same\n"},
      {"x Placeholder; a Relu x; y Add a x ^a", " y = Add(a, x)\n+    ^a\n1 changed, 2 the same\n"},
      {"x Placeholder; b Relu x; y Add b x", "-a = Relu(x)\n+b = Relu(x)\n1 renamed, 2 the same\n"},
      {"x Placeholder; y Add x x", "-a = Relu(x)\n-y = Add(a, x)\n+y = Add(x, x)\n1 changed, 1 removed, 1 the same\n"},
      {"x Placeholder; a Relu x; y Add a x; z Neg y", "+z = Neg(y)\n1 added, 3 the same\n"},
  };
  for (const auto& [edited, expected] : cases) EXPECT_EQ(Review(Sketch(base), Sketch(edited)), expected) << edited;
}

TEST(DiffTest, IgnoresNamesButNotWiringOrEndpoints) {
  const Graph base = Sketch("x Placeholder; a Relu x; b Tanh x; y Sub a b");
  const DiffOptions options{.ignore_names = true};
  EXPECT_EQ(Review(base, Sketch("x Placeholder; b Relu x; a Tanh x; y Sub b a"), options), "");
  EXPECT_THAT(Review(base, Sketch("x Placeholder; a Relu x; b Tanh x; y Sub b a"), options), HasSubstr("1 changed"));
  EXPECT_THAT(Review(base, Sketch("x Placeholder; a Relu x; b Tanh x; z Sub a b"), options), HasSubstr("1 renamed"));
  EXPECT_THAT(Review(base, Sketch("x Placeholder; p Relu x; q Neg p; r Tanh x; y Sub q r"), options),
              EndsWith("1 changed, 1 added, 3 the same\n"));
}

TEST(DiffTest, SeesThroughOrderAndNamesOfRealGraphs) {
  for (const fs::path& path : {kExample / "graph.pbtxt", kExample / "../lower_in_loop/input.pbtxt"}) {
    ASSERT_OK_AND_ASSIGN(const Model model, ReadModel(path));
    EXPECT_EQ(Review(model.graph, Shuffled(model.graph, false)), "");
    const Graph renamed = Shuffled(model.graph, true);
    EXPECT_EQ(Review(model.graph, renamed, {.ignore_names = true, .ignore_attributes = {"_class"}}), "");
    EXPECT_THAT(Review(model.graph, renamed), HasSubstr(" renamed"));
  }
}

TEST(DiffTest, PairsALongChainWithoutNames) {
  Graph chain = Sketch("x Placeholder");
  Value last = chain.Find("x")->output();
  for (int i = 0; i < 20000; ++i) last = chain.Add({"relu", "Relu"}, {last}).output();
  EXPECT_EQ(DiffGraphs(chain, Shuffled(chain, true), {.ignore_names = true}).unchanged_nodes, chain.size());
}

TEST(DiffTest, KnowsDefaultsAndAnnotations) {
  const Graph bare = Sketch("n MatMul");
  EXPECT_EQ(Review(bare, WithAttr("MatMul", "transpose_a", false)), "");
  EXPECT_EQ(Review(bare, WithAttr("MatMul", "_output_shapes", std::vector{Shape{1}})), "");
  EXPECT_THAT(Review(bare, WithAttr("MatMul", "transpose_a", true)),
              HasSubstr("-    transpose_a = false\n+    transpose_a = true\n"));
  EXPECT_THAT(Review(bare, WithAttr("MatMul", "transpose_a", false), {.strict = true}), HasSubstr("+    transpose_a"));
  Graph placed = bare.Clone();
  placed.SetDevice(*placed.Find("n"), "/gpu:0");
  EXPECT_THAT(Review(bare, placed), HasSubstr("+    device = \"/gpu:0\""));
  EXPECT_EQ(Review(bare, placed, {.ignore_attributes = {"dev*"}}), "");
}

TEST(DiffTest, SummarizesTensorsAndAppliesTolerances) {
  std::vector<float> values(1000, 2);
  const Graph before = Constant(Tensor::Of<float>({10, 100}, values));
  values[507] = 2.5;
  values[3] = 2.125;
  const Graph after = Constant(Tensor::Of<float>({10, 100}, values));
  EXPECT_THAT(Review(before, after), HasSubstr("# 2 of 1000 values differ, most at [5,7]: 2 became 2.5; SQNR 41.8 dB"));
  EXPECT_LT(Review(before, after).size(), 400);
  EXPECT_THAT(Review(before, after, {.atol = 0.25}), HasSubstr("1 of 1000"));
  EXPECT_EQ(Review(before, after, {.atol = 0.25, .rtol = 0.125}), "");
  EXPECT_EQ(Review(WithAttr("LeakyRelu", "alpha", 0.2001f), Sketch("n LeakyRelu"), {.rtol = 1e-3}), "");
}

TEST(DiffTest, ToleratesNoOtherNumbers) {
  const DiffOptions loose{.atol = 10, .rtol = 10, .code_tolerance = 1};
  const auto agree = [&](auto a, auto b) {
    return DiffGraphs(Constant(Tensor::Scalar(a)), Constant(Tensor::Scalar(b)), loose).empty();
  };
  EXPECT_TRUE(agree(uint8_t{7}, uint8_t{8}));
  EXPECT_FALSE(agree(uint8_t{7}, uint8_t{9}));
  EXPECT_FALSE(agree(7, 8));
  EXPECT_FALSE(agree(int64_t{1} << 60, (int64_t{1} << 60) + 1));
  EXPECT_FALSE(agree(1.0f, 1.0));
  EXPECT_TRUE(agree(NAN, -NAN));
  EXPECT_FALSE(agree(1.0f, NAN));
  EXPECT_FALSE(agree(INFINITY, 1.0f));
  EXPECT_FALSE(agree(std::string("a"), std::string("b")));
}

class GoldenFileTest : public testing::Test {
 protected:
  void SetUp() override { fs::create_directories(folder_); }
  void TearDown() override { fs::remove_all(folder_); }

  const fs::path folder_ = fs::path(testing::TempDir()) / absl::StrCat("quantize golden ", getpid());
};

TEST_F(GoldenFileTest, RecordsComparesAndUpdatesInEachForm) {
  const Graph original = Constant(Tensor::Vector<float>({1, 2}));
  const Graph changed = Constant(Tensor::Vector<float>({1, 2.25}));
  for (const char* name : {"new/g.pb", "g.pbtxt", "g.txt"}) {
    const fs::path golden = folder_ / name;
    EXPECT_THAT(CompareWithGolden(original, golden, {.update = false}).value(), HasSubstr("does not exist"));
    EXPECT_THAT(original, MatchesGolden(golden, {.update = true}));
    ASSERT_OK_AND_ASSIGN(const std::string recorded, ReadFile(golden));
    ASSERT_OK_AND_ASSIGN(const std::string bytes, SerializeGraph(original, Encoding::kText));
    EXPECT_THAT(ModelBytes{bytes}, MatchesGolden(golden, {.update = false}));

    testing::StringMatchResultListener explanation;
    EXPECT_FALSE(testing::ExplainMatchResult(MatchesGolden(golden, {.update = false}), changed, &explanation));
    EXPECT_THAT(explanation.str(), AllOf(HasSubstr("+    value = float[2](1,2.25)"), HasSubstr("UPDATE_GOLDENS")));
    EXPECT_THAT(changed, MatchesGolden(golden, {.diff = {.atol = 0.25}, .update = true}));
    EXPECT_EQ(ReadFile(golden).value(), recorded);
    EXPECT_THAT(changed, MatchesGolden(golden, {.update = true}));
    EXPECT_THAT(original, Not(MatchesGolden(golden, {.update = false})));
  }
}

TEST_F(GoldenFileTest, EveryWordOfAListingCounts) {
  const std::vector<std::string> pieces = {"input x\n",
                                           "input w\n",
                                           "output y\n",
                                           "x = Placeholder() ",
                                           "{s=\"a, b}\"} ",
                                           "on /cpu:0 ",
                                           "-> float[?]\n",
                                           "w = Const(",
                                           "int32[2](1,2)",
                                           ")\ny = Add(x, ",
                                           "w",
                                           ", ^x",
                                           ") {k=[1,2]}\n",
                                           "# pass declined y: (why)\n"};
  const std::map<size_t, std::string> edits = {
      {0, "input y\n"},     {2, "output x\n"}, {4, "{s=\"a, c}\"} "}, {5, ""},  {6, "-> float[1]\n"},
      {8, "int32[2](1,3)"}, {10, "w:1"},       {12, ") {k=[1,3]}\n"}, {11, ""}, {13, ""}};
  const auto join = [](const std::vector<std::string>& parts) {
    return Listing{std::accumulate(parts.begin(), parts.end(), std::string())};
  };
  EXPECT_THAT(join(pieces), MatchesGolden(folder_ / "g.txt", {.update = true}));
  const GoldenMatcher matches = MatchesGolden(folder_ / "g.txt", {.diff = {.atol = 5}, .update = false});
  EXPECT_THAT(join(pieces), matches);
  for (const auto& [index, text] : edits) {
    std::vector<std::string> edited = pieces;
    edited[index] = text;
    EXPECT_THAT(join(edited), Not(matches)) << index;
  }
}

TEST_F(GoldenFileTest, ComparesVariables) {
  fs::copy(kExample / "graph.pbtxt", folder_);
  ASSERT_OK_AND_ASSIGN(GraphDiff diff, DiffFiles(kExample, folder_));
  EXPECT_TRUE(diff.empty());
  EXPECT_THAT(diff.notes, testing::ElementsAre(HasSubstr("values of variables")));

  ASSERT_OK_AND_ASSIGN(const auto checkpoint, Checkpoint::Open(kExample / "model.ckpt"));
  std::map<std::string, Tensor> tensors;
  for (const auto& [key, type] : checkpoint->entries()) tensors[key] = checkpoint->Read(key).value();
  auto& [name, tensor] = *tensors.begin();
  tensor.mutable_floats()[0] += 1;
  ASSERT_OK(WriteCheckpoint(folder_ / "model.ckpt", tensors));
  ASSERT_OK_AND_ASSIGN(diff, DiffFiles(kExample, folder_));
  ASSERT_EQ(diff.changes.size(), 1);
  EXPECT_EQ(diff.changes[0].node, name);
}

TEST(DiffTest, ComparesFunctionsAndSignatures) {
  ASSERT_OK_AND_ASSIGN(const Model before, ReadModel(kSavedModel));
  ASSERT_OK_AND_ASSIGN(Model after, ReadModel(kSavedModel));
  EXPECT_EQ(FormatDiff(DiffModels(before, after).value()), "");
  Function edited = *after.graph.header().functions[0];
  edited.nodes[0].info.op = "Edited";
  edited.name += "0";
  after.graph.header().functions[0] = std::make_shared<const Function>(edited);
  after.meta.signatures.begin()->second.inputs[0].key = "other_key";
  EXPECT_THAT(FormatDiff(DiffModels(before, after).value()),
              AllOf(HasSubstr("@@ function " + edited.name), HasSubstr(" = Edited("), HasSubstr("input other_key")));
}

TEST(SuggestionTest, FindsWhatWasMeant) {
  const std::vector<std::string> names = {"images", "net/logits", "net/logits/bias", "net/conv1/Conv2D", "softmax"};
  const std::pair<const char*, const char*> cases[] = {{"imagse", "'images'?"},
                                                       {"Logit", "'net/logits' or 'net/logits/bias'?"},
                                                       {"model/head/softmax", "'softmax'?"},
                                                       {"softmax_1", "'softmax'?"},
                                                       {"conv1*", "'net/conv1/Conv2D'?"},
                                                       {"", "none"},
                                                       {"x", "none"},
                                                       {"unrelated", "none"}};
  for (const auto& [name, expected] : cases) EXPECT_THAT(DidYouMean(name, names, "none"), EndsWith(expected)) << name;
}

}  // namespace
}  // namespace quantize
