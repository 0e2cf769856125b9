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

  int Shell(const std::string& command) {
    const std::string line = absl::StrFormat("cd '%s' && %s >stdout 2>stderr", folder_.string(), command);
    return WEXITSTATUS(std::system(line.c_str()));
  }
  int Run(const std::string& arguments) { return Shell(absl::StrFormat("'%s' %s", QUANTIZE_BINARY, arguments)); }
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
  Write("unmerged.pbtxt", std::string(kInput) + R"(node { name: "a" op: "Add" input: "x" input: "b" }
                                                   node { name: "b" op: "NextIteration" input: "a" })");
  EXPECT_THAT(Refusal("--in unmerged.pbtxt"), AllOf(HasSubstr("'a'"), HasSubstr("only a loop's Merge")));
}

TEST_F(CommandTest, RefusesFlagsThatDoNotFitTheModel) {
  EXPECT_THAT(Refusal("--in graph.pbtxt --outputs logit"), AllOf(HasSubstr("'logit'"), HasSubstr("logits")));
  EXPECT_THAT(Refusal("--in graph.pbtxt --input-range nobody=0,1"), HasSubstr("'nobody'"));
  EXPECT_THAT(Refusal("--in graph.pbtxt --input-shape 1,2,3"), HasSubstr("NAME="));
  EXPECT_THAT(Refusal("--in graph.pbtxt --target hexagon"), HasSubstr("eightbit"));
  ASSERT_OK(WriteNpy(folder_ / "wrong.npy", Tensor(DType::kFloat, {4, 5, 7})));
  EXPECT_THAT(Refusal("--in graph.pbtxt --calibration wrong.npy"), AllOf(HasSubstr("wrong.npy"), HasSubstr("5,7]")));
}

TEST_F(CommandTest, SuggestsWhatWasMeant) {
  Write("ranges.json", R"({"version": 1, "ranges": {"imagse": {"min": 0, "max": 1}}})");
  const std::pair<const char*, const char*> cases[] = {
      {"--outputs logtis", "'logits'"},
      {"--inputs imagse", "'images'"},
      {"--set is_trainnig=false", "'is_training'"},
      {"--input-shape imagse=1,16,16,1", "'images'"},
      {"--input-range imagse=0,1", "'images'"},
      {"--keep-float 'Probabilites*'", "'probabilities'"},
      {"--ranges ranges.json", "'images"},
      {"--calibraton=samples.npy", "'--calibration'"},
      {"inspcet", "'inspect'"},
  };
  for (const auto& [flags, meant] : cases) {
    EXPECT_THAT(Refusal(absl::StrCat("--in graph.pbtxt ", flags)), HasSubstr(absl::StrCat("did you mean ", meant)));
  }
}

TEST_F(CommandTest, TakesFlagsFromAConfigFile) {
  Write("q.toml", R"(in = "graph.pbtxt"  # for every command
outputs = ["probabilities"]
weight_bits = 4
all-integer = true
[convert]
out = "config.pb"
outputs = ["logits"]
input-range = ["images=0,1"]
min-sqnr = 0
[inspect]
json = true
)");
  ASSERT_EQ(Run("--config q.toml --weight-bits 6"), 0) << Read("stderr");
  ASSERT_EQ(Run("--in graph.pbtxt --outputs logits --weight-bits 6 --all-integer --input-range images=0,1 --min-sqnr 0 "
                "--out flags.pb"),
            0);
  EXPECT_TRUE(Read("config.pb") == Read("flags.pb"));
  ASSERT_EQ(Run("inspect --config q.toml"), 0) << Read("stderr");
  EXPECT_THAT(Read("stdout"), AllOf(HasSubstr("\"probabilities\""), testing::Not(HasSubstr("logits"))));

  const std::pair<const char*, const char*> faults[] = {
      {"efort = \"best\"", "bad.toml: unknown key 'efort'; did you mean 'effort'"},
      {"[inspcet]\njson = true", "did you mean 'inspect'"},
      {"weight-bits = 9", "--weight-bits"}};
  for (const auto& [text, message] : faults) {
    Write("bad.toml", text);
    EXPECT_THAT(Refusal("--in graph.pbtxt --config bad.toml"), HasSubstr(message));
  }
  EXPECT_THAT(Refusal("--config absent.toml"), HasSubstr("absent.toml"));
}

TEST_F(CommandTest, SaysAsMuchAsItIsAskedTo) {
  ASSERT_EQ(Run("--in graph.pbtxt --calibration samples.npy --out a.pb --quiet"), 0);
  EXPECT_EQ(Read("stdout") + Read("stderr"), "");
  ASSERT_EQ(Run("--in graph.pbtxt --calibration samples.npy --out a.pb -v"), 0);
  EXPECT_THAT(Read("stderr"), ContainsRegex("[0-9] s\\] "));
  EXPECT_EQ((Read("stdout") + Read("stderr")).find_first_of("\r\x1b"), std::string::npos);
  EXPECT_THAT(Refusal("-q --in absent.pb"), HasSubstr("absent.pb"));
  ASSERT_EQ(Run("--version"), 0);
  EXPECT_THAT(Read("stdout"), ContainsRegex("^quantize [0-9]"));
  for (const char* command : {"", "qat", "run", "verify", "bench", "diff", "inspect", "transform", "completion"}) {
    ASSERT_EQ(Run(absl::StrCat(command, " --help")), 0) << command;
    EXPECT_THAT(Read("stdout"), ContainsRegex(absl::StrCat("Examples:\n.*quantize ", command)));
  }
}

TEST_F(CommandTest, DiffExitsWithOneOnADifference) {
  ASSERT_EQ(Run("transform --in graph.pbtxt --out same.pb"), 0);
  EXPECT_EQ(Run("diff graph.pbtxt same.pb"), 0);
  EXPECT_EQ(Read("stdout"), "");
  ASSERT_EQ(Run("--in_graph=same.pb --out_graph=elu.pb --inputs= --transforms='rename_op(old_op_name=Softmax, "
                "new_op_name=Elu)'"),
            0)
      << Read("stderr");
  EXPECT_EQ(Run("diff same.pb elu.pb"), 1);
  EXPECT_THAT(Read("stdout"), AllOf(HasSubstr("\n+probabilities = Elu("), testing::Not(HasSubstr("\x1b"))));
  EXPECT_EQ(Run("diff same.pb elu.pb --color always"), 1);
  EXPECT_THAT(Read("stdout"), HasSubstr("\x1b[32m+probabilities"));
  EXPECT_EQ(Run("diff -q same.pb elu.pb"), 1);
  EXPECT_EQ(Read("stdout") + Read("stderr"), "");
  EXPECT_EQ(Run("diff same.pb absent.pb"), 2);

  ASSERT_EQ(Run("inspect --in same.pb --graph"), 0);
  Write("golden.txt", Read("stdout"));
  EXPECT_EQ(Run("diff golden.txt graph.pbtxt"), 0) << Read("stdout");
  EXPECT_EQ(Run("diff golden.txt elu.pb"), 1);
}

TEST_F(CommandTest, StandsInForTransformGraph) {
  ASSERT_EQ(Run("--in graph.pbtxt --out float.pb --target float"), 0);
  const std::string script = "--in_graph=float.pb --inputs=images --outputs=logits ";
  ASSERT_EQ(Run(script +
                "--out_graph=text.pb --output_as_text=true --transforms='strip_unused_nodes(typ=float)\\\n"
                "fold_constants(ignore_errors=true) quantize_weights(minimum_size=16) rename_op(ignore_errors=true)'"),
            0)
      << Read("stderr");
  EXPECT_THAT(Read("stderr"), AllOf(HasSubstr("did you mean 'type'"), HasSubstr("Skipped rename_op")));
  EXPECT_THAT(Read("text.pb"), AllOf(HasSubstr("op: \"Dequantize\""), testing::Not(HasSubstr("Softmax"))));
  ASSERT_EQ(Run("transform " + script + "--out_graph=nodes.pb --transforms='quantize_weights quantize_nodes'"), 0)
      << Read("stderr");
  EXPECT_EQ(Run("verify --in float.pb --against nodes.pb --data samples.npy"), 0) << Read("stderr");

  const std::pair<const char*, const char*> faults[] = {
      {"sparsify_gather", "use quantize_weights"},
      {"fold_batchnorms", "did you mean 'fold_batch_norms'"},
      {"strip_unused_nodes(shape=1,2)", "double quotes"},
      {"insert_logging(message=\"open", "closing quote"},
      {"round_weights(num_steps=many)", "must be an integer"},
      {"quantize_nodes(input_min=0)", "input_max"},
      {"freeze_requantization_ranges(min_max_log_file=checkpoint)", "holds no ranges"},
      {" ", "name of a transform"}};
  for (const auto& [transforms, message] : faults) {
    EXPECT_THAT(Refusal(absl::StrCat(script, "--transforms='", transforms, "'")), HasSubstr(message));
  }
}

class CompletionTest : public CommandTest, public testing::WithParamInterface<std::pair<const char*, const char*>> {};

TEST_P(CompletionTest, OffersCommandsFlagsChoicesAndFiles) {
  const auto [shell, driver] = GetParam();
  if (Shell(absl::StrCat("command -v ", shell)) != 0) GTEST_SKIP() << shell << " is not installed";
  ASSERT_EQ(Run(absl::StrCat("completion ", shell)), 0);
  Write("script", Read("stdout"));
  Write("driver", driver);
  const std::pair<const char*, const char*> cases[] = {
      {"quantize ins", "inspect"},          {"quantize --calib", "--calibration"},
      {"quantize --effort b", "best"},      {"quantize diff --rt", "--rtol"},
      {"quantize diff gra", "graph.pbtxt"}, {"quantize run --data sampl", "samples.npy"},
      {"quantize completion z", "zsh"}};
  for (const auto& [typed, offered] : cases) {
    EXPECT_EQ(Shell(absl::StrFormat("HOME=$PWD timeout 60 %s ./driver '%s'", shell, typed)), 0) << Read("stderr");
    EXPECT_EQ(Read("stdout"), absl::StrCat(offered, "\n")) << typed;
  }
}

// Each prints what its shell offers for the last word of its argument. Zsh completes only on a terminal.
constexpr std::pair<const char*, const char*> kDrivers[] = {
    {"bash",
     R"(source ./script; COMP_WORDS=($1); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _quantize; echo "${COMPREPLY[@]}")"},
    {"fish", R"(source ./script; complete -C $argv[1] | cut -f1)"},
    {"zsh", R"(zmodload zsh/zpty; zpty z zsh -fi
               zpty -w z 'autoload compinit; compinit -u; source ./script; quantize() { print -- ${@[-1]%=} >word; exit }'
               zpty -w z "$1"$'\t'; zpty -r z >/dev/null; cat word)"}};
INSTANTIATE_TEST_SUITE_P(Shells, CompletionTest, testing::ValuesIn(kDrivers),
                         [](const auto& info) { return info.param.first; });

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
