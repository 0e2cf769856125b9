#include <sys/wait.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "rewriter/formats/files.h"
#include "rewriter/formats/npy.h"
#include "tests/support/status_matchers.h"

namespace quantize {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;

constexpr char kInput[] = R"(node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } })"
                          "\n";

// Runs the command in a scratch copy of the example.
class CommandTest : public testing::Test {
 protected:
  void SetUp() override {
    folder_ = fs::path(testing::TempDir()) / absl::StrCat("quantize command ", getpid());
    fs::remove_all(folder_);
    fs::copy(QUANTIZE_EXAMPLE, folder_);
  }
  void TearDown() override { fs::remove_all(folder_); }

  int Run(const std::string& arguments) {
    const std::string line =
        absl::StrFormat("cd '%s' && '%s' %s >stdout 2>stderr", folder_.string(), QUANTIZE_BINARY, arguments);
    return WEXITSTATUS(std::system(line.c_str()));
  }
  std::string Read(const std::string& name) { return ReadFile(folder_ / name).value_or("(absent)"); }
  void Write(const std::string& name, const std::string& text) { std::ofstream(folder_ / name) << text; }

  // The message of a conversion that must exit with 2 and leave an earlier output as it was.
  std::string Refusal(const std::string& arguments) {
    Write("out.pb", "earlier");
    EXPECT_EQ(Run(arguments + " --out out.pb"), 2) << arguments;
    EXPECT_EQ(Read("out.pb"), "earlier");
    EXPECT_EQ(Read("stdout"), "");
    return Read("stderr");
  }

  fs::path folder_;
};

TEST_F(CommandTest, ConvertsATrainingGraphWithNoOtherFlag) {
  ASSERT_EQ(Run("--in graph.pbtxt --out int8.pb"), 0) << Read("stderr");
  EXPECT_THAT(Read("stdout"),
              AllOf(HasSubstr("inputs "), HasSubstr("outputs "), HasSubstr(" in integers, 0 in float"),
                    HasSubstr("at run time"), HasSubstr("synthetic samples"), ContainsRegex("[0-9] dB")));
  EXPECT_THAT(Read("stderr"), testing::Not(HasSubstr("\r")));
}

TEST_F(CommandTest, RunsVerifiesTimesAndInspectsItsResult) {
  ASSERT_EQ(Run("--in graph.pbtxt --calibration samples.npy --out int8.pbtxt"), 0) << Read("stderr");
  EXPECT_THAT(Read("int8.pbtxt"), HasSubstr("op: \"QuantizedConv2D\""));
  ASSERT_EQ(Run("run --in int8.pbtxt --data samples.npy --out fast.npz"), 0) << Read("stderr");
  ASSERT_EQ(Run("run --in int8.pbtxt --data samples.npy --out plain.npz --reference"), 0);
  ASSERT_OK_AND_ASSIGN(const NamedTensors fast, ReadNpz(folder_ / "fast.npz"));
  ASSERT_OK_AND_ASSIGN(const NamedTensors plain, ReadNpz(folder_ / "plain.npz"));
  EXPECT_TRUE(!fast.empty() && fast == plain);

  EXPECT_EQ(Run("verify --in graph.pbtxt --against int8.pbtxt --data samples.npy"), 0) << Read("stderr");
  EXPECT_EQ(Run("verify --in graph.pbtxt --against int8.pbtxt --data samples.npy --min-sqnr 99"), 3);
  EXPECT_EQ(Run("bench --in int8.pbtxt --seconds 0 --batch 2 --profile --json"), 0);
  EXPECT_THAT(Read("stdout"), AllOf(HasSubstr("\"median_ms\""), HasSubstr("\"batch\": 2"), HasSubstr("\"steps\"")));
  EXPECT_EQ(Run("inspect --in int8.pbtxt --json"), 0);
  EXPECT_THAT(Read("stdout"), HasSubstr("\"float_layers\": 0"));
}

TEST_F(CommandTest, PassesOneByOneGiveWhatTheCommandGives) {
  ASSERT_EQ(Run("--in graph.pbtxt --out whole.pb --all-integer"), 0);
  ASSERT_EQ(Run("transform --in graph.pbtxt --out steps.pb --passes 'to_inference simplify insert_fake_quant "
                "lower_eightbit make_portable'"),
            0)
      << Read("stderr");
  EXPECT_TRUE(Read("steps.pb") == Read("whole.pb"));
  EXPECT_THAT(Refusal("transform --in graph.pbtxt --passes fold_everything"), HasSubstr("--list"));
}

TEST_F(CommandTest, SavedRangesStandInForTheData) {
  ASSERT_EQ(Run("--in graph.pbtxt --calibration samples.npy --effort fast --save-ranges ranges.json --out a.pb"), 0);
  ASSERT_EQ(
      Run("--in graph.pbtxt --ranges ranges.json --effort fast --all-integer --min-sqnr 0 --isa scalar --out b.pb"), 0)
      << Read("stderr");
  EXPECT_TRUE(Read("a.pb") == Read("b.pb"));
}

TEST_F(CommandTest, WritesNothingThatFailsVerification) {
  EXPECT_EQ(Run("--in graph.pbtxt --out int8.pb --min-sqnr 120"), 3);
  EXPECT_THAT(Read("stderr"), HasSubstr("The error arises most in these layers"));
  EXPECT_EQ(Read("int8.pb"), "(absent)");
}

TEST_F(CommandTest, RefusesMissingFiles) {
  EXPECT_THAT(Refusal("--in absent.pb"), HasSubstr("absent.pb"));
  EXPECT_THAT(Refusal("--in graph.pbtxt --calibration absent.npy"), HasSubstr("absent.npy"));
  fs::create_directory(folder_ / "alone");
  fs::copy(folder_ / "graph.pbtxt", folder_ / "alone");
  EXPECT_THAT(Refusal("--in alone/graph.pbtxt"), AllOf(HasSubstr("--checkpoint"), HasSubstr("--random-weights")));
}

TEST_F(CommandTest, RefusesMalformedGraphsByPlace) {
  Write("syntax.pbtxt", std::string(kInput) + "node { name: \"y\" op: Relu }\n");
  EXPECT_THAT(Refusal("--in syntax.pbtxt"), ContainsRegex("syntax.pbtxt.*2"));
  Write("dangling.pbtxt", std::string(kInput) + R"(node { name: "y" op: "Relu" input: "gone" })");
  EXPECT_THAT(Refusal("--in dangling.pbtxt"),
              AllOf(HasSubstr("dangling.pbtxt"), HasSubstr("'y'"), HasSubstr("'gone'")));
  Write("cycle.pbtxt",
        std::string(kInput) +
            R"(node { name: "a" op: "Add" input: "x" input: "b" } node { name: "b" op: "Relu" input: "a" })");
  EXPECT_THAT(Refusal("--in cycle.pbtxt"), AllOf(HasSubstr("cycle.pbtxt"), HasSubstr("has a cycle")));
}

TEST_F(CommandTest, RefusesFlagsThatDoNotFitTheModel) {
  EXPECT_THAT(Refusal("--in graph.pbtxt --outputs logit"), AllOf(HasSubstr("'logit'"), HasSubstr("logits")));
  EXPECT_THAT(Refusal("--in graph.pbtxt --input-range nobody=0,1"), HasSubstr("'nobody'"));
  EXPECT_THAT(Refusal("--in graph.pbtxt --input-shape 1,2,3"), HasSubstr("NAME="));
  EXPECT_THAT(Refusal("--in graph.pbtxt --target hexagon"), HasSubstr("eightbit"));
  ASSERT_OK(WriteNpy(folder_ / "wrong.npy", Tensor(DType::kFloat, {4, 5, 7})));
  EXPECT_THAT(Refusal("--in graph.pbtxt --calibration wrong.npy"), AllOf(HasSubstr("wrong.npy"), HasSubstr("5,7]")));
}

TEST_F(CommandTest, RefusesToQuantizeItsOwnResultAgain) {
  ASSERT_EQ(Run("--in graph.pbtxt --out int8.pb"), 0);
  EXPECT_THAT(Refusal("--in int8.pb"), HasSubstr("eightbit already"));
}

TEST_F(CommandTest, RefusesToOverwriteItsInput) {
  const std::string before = Read("graph.pbtxt");
  EXPECT_EQ(Run("--in graph.pbtxt --out ./graph.pbtxt"), 2);
  EXPECT_TRUE(Read("graph.pbtxt") == before);
}

}  // namespace
}  // namespace quantize
