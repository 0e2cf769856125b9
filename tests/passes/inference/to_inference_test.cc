#include "passes/inference/to_inference.h"

#include <filesystem>

#include "rewriter/graph/printer.h"
#include "rewriter/ops/ops.h"
#include "rewriter/runtime/executor.h"
#include "tests/support/status_matchers.h"

namespace quantize {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::FloatNear;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::Pointwise;
using Names = std::vector<std::string>;

NodeSpec Op(std::string name, std::string op, Names inputs, Attrs attrs = {}) {
  attrs.try_emplace("T", DType::kFloat);
  return {{std::move(name), std::move(op), std::move(attrs)}, std::move(inputs)};
}

NodeSpec Source(std::string name, std::string op, Shape shape, DType dtype = DType::kFloat) {
  return {{std::move(name), std::move(op), {{"dtype", dtype}, {"shape", std::move(shape)}}}};
}

NodeSpec Const(std::string name, Tensor value, Names controls = {}) {
  return {{std::move(name), "Const", ConstAttrs(std::move(value))}, std::move(controls)};
}

NodeSpec Indices(std::string name, const std::vector<int32_t>& values) {
  return Const(std::move(name), Tensor::Vector(values));
}

Tensor Weights() { return Tensor::Of<float>({2, 2}, {1, 2, 3, 4}); }

class ToInferenceTest : public ::testing::Test {
 protected:
  ToInferenceTest() {
    model_.path = std::filesystem::path(::testing::TempDir()) / "to_inference" /
                  ::testing::UnitTest::GetInstance()->current_test_info()->name() / "graph.pbtxt";
    std::filesystem::remove_all(model_.path.parent_path());
    std::filesystem::create_directories(model_.path.parent_path());
  }

  void Build(std::vector<NodeSpec> specs, std::vector<Function> functions = {}) {
    ASSERT_OK_AND_ASSIGN(model_.graph, Graph::FromSpecs(std::move(specs)));
    model_.graph.header().producer = 38;
    for (Function& function : functions) {
      model_.graph.header().functions.push_back(std::make_shared<Function>(std::move(function)));
    }
  }

  // y = x * w
  void BuildDense(std::vector<NodeSpec> more = {}) {
    more.insert(more.end(), {Source("x", "Placeholder", {-1, 2}), Source("w", "VariableV2", {2, 2}),
                             Op("y", "MatMul", {"x", "w"})});
    Build(std::move(more));
  }

  void Save(const std::map<std::string, Tensor>& tensors) {
    ASSERT_OK(WriteCheckpoint(model_.path.parent_path() / "model", tensors));
  }

  absl::Status Convert() {
    ASSIGN_OR_RETURN(result_, ToInference(model_, options_));
    return absl::OkStatus();
  }

  // The first output for rows of two numbers.
  std::vector<float> Run(const std::vector<float>& x) {
    const std::vector<Tensor> feeds = {Tensor::Of<float>({static_cast<int64_t>(x.size() / 2), 2}, x)};
    const auto executor = CreateReferenceExecutor(result_.graph);
    const auto outputs = executor.ok() ? (*executor)->Run(feeds) : executor.status();
    EXPECT_OK(outputs);
    return outputs.ok() ? (*outputs)[0].ToFloats() : std::vector<float>();
  }

  Names Ops() const {
    Names ops;
    for (const Node* node : result_.graph.nodes()) ops.push_back(node->op());
    return ops;
  }

  Names Inputs() const {
    Names inputs;
    for (const Node* input : result_.graph.inputs())
      inputs.push_back(input->name() + " " + ToString(input->output().type()));
    return inputs;
  }

  Names Outputs() const {
    Names outputs;
    for (const Output& output : result_.graph.outputs()) outputs.push_back(output.value.name());
    return outputs;
  }

  Model model_;
  InferenceOptions options_;
  InferenceGraph result_;
};

Function Unary(std::string name, std::vector<NodeSpec> nodes, std::string returned) {
  return {.name = std::move(name),
          .arguments = {{"a", DType::kFloat}},
          .results = {{"r", DType::kFloat}},
          .nodes = std::move(nodes),
          .returned = {{"r", std::move(returned)}}};
}

NodeSpec Call(std::string name, std::string function, Names inputs) {
  return {{std::move(name), "StatefulPartitionedCall", {{"f", FunctionRef{std::move(function)}}}}, std::move(inputs)};
}

TEST_F(ToInferenceTest, FreezesVariablesAndDropsUpdatesOnControlEdges) {
  BuildDense({Source("flag", "Placeholder", Shape::Scalar(), DType::kBool), Op("gate", "RefSwitch", {"w", "flag"}),
              Op("update", "AssignSub", {"gate:1", "gate:1"}),
              Op("done", "Merge", {"gate", "update"}, {{"N", int64_t{2}}}), Op("out", "Identity", {"y", "^done"})});
  Save({{"w", Weights()}});
  ASSERT_OK(Convert());
  EXPECT_THAT(Ops(), ::testing::UnorderedElementsAre("Placeholder", "Const", "MatMul", "Identity"));
  EXPECT_THAT(Run({1, 1}), ElementsAre(4, 6));
  EXPECT_EQ(SourceOf(result_.graph.Find("w")->output(), result_, model_.graph), model_.graph.Find("w")->output());
}

TEST_F(ToInferenceTest, ExplainsAMissingOrForeignCheckpoint) {
  BuildDense();
  EXPECT_THAT(ErrorOf(Convert()),
              AllOf(HasSubstr("graph.pbtxt"), HasSubstr("--checkpoint"), HasSubstr("--random-weights")));
  EXPECT_OK(ToInferenceWithoutWeights(model_));
  Save({{"other", Weights()}});
  EXPECT_THAT(ErrorOf(Convert()), AllOf(HasSubstr("'w'"), HasSubstr("another model")));
  Save({{"w", Weights().Reshaped({4, 1})}});
  EXPECT_THAT(ErrorOf(Convert()), HasSubstr("does not fit"));
}

TEST_F(ToInferenceTest, SaysWhichCopyOfAveragedWeightsItUses) {
  BuildDense();
  Save({{"w", Weights()}, {"w/ExponentialMovingAverage", Tensor::Of<float>({2, 2}, {1, 0, 0, 1})}});
  ASSERT_OK(Convert());
  EXPECT_THAT(result_.notes, Contains(HasSubstr("plain values")));
  EXPECT_THAT(Run({1, 1}), ElementsAre(4, 6));
  options_.use_ema = true;
  ASSERT_OK(Convert());
  EXPECT_THAT(Run({1, 1}), ElementsAre(1, 1));
  Save({{"w", Weights()}});
  EXPECT_THAT(ErrorOf(Convert()), HasSubstr("leave out --use-ema"));
}

TEST_F(ToInferenceTest, RandomWeightsFollowTheInitializer) {
  BuildDense({Indices("dims", {2, 2}),
              {{"unit", "RandomUniform", {{"dtype", DType::kFloat}, {"T", DType::kInt32}}}, {"dims"}},
              Const("ten", Tensor::Scalar(10.0F)),
              Op("shifted", "Add", {"unit", "ten"}),
              Op("init", "Assign", {"w", "shifted"})});
  options_.random_weights = true;
  ASSERT_OK(Convert());
  const std::vector<float> first = Run({1, 0});
  EXPECT_THAT(first, ElementsAre(FloatNear(10.5, 0.5), AllOf(FloatNear(10.5, 0.5), Not(first.at(0)))));
  ASSERT_OK(Convert());
  EXPECT_EQ(Run({1, 0}), first);
}

TEST_F(ToInferenceTest, FollowsAHandleThroughASwitchAndACall) {
  const Attrs handle = {{"T", DType::kResource}};
  Function dense =
      Unary("dense",
            {Op("read", "ReadVariableOp", {"h"}, {{"dtype", DType::kFloat}}), Op("y", "MatMul", {"a", "read:value:0"})},
            "y:product:0");
  dense.arguments.push_back({"h", DType::kResource});
  Build({Source("x", "Placeholder", {-1, 2}), Source("w", "VarHandleOp", {2, 2}), Const("yes", Tensor::Scalar(true)),
         Op("gate", "Switch", {"w", "yes"}, handle), Call("layer", "dense", {"x", "gate:1"})},
        {dense});
  Save({{"w", Weights()}});
  ASSERT_OK(Convert());
  EXPECT_THAT(Outputs(), ElementsAre("layer"));
  EXPECT_THAT(Run({1, 1}), ElementsAre(4, 6));
  EXPECT_TRUE(result_.graph.header().functions.empty());
}

TEST_F(ToInferenceTest, ExplainsACallThatCannotBeInlined) {
  const NodeSpec odd = Op("odd", "Mystery", {"a"}, {{"_output_shapes", std::vector<Shape>(2)}});
  const std::pair<Function, std::string> cases[] = {
      {Unary("f", {Call("again", "f", {"a"})}, "again:output:0"), "calls itself"},
      {Unary("g", {}, "a"), "not in the graph's library"},
      {Unary("f", {}, "nothing:output:0"), "does not define"},
      {Unary("f", {odd}, "odd:second:0"), "order of the outputs"},
  };
  for (const auto& [function, message] : cases) {
    Build({Source("x", "Placeholder", {-1, 2}), Call("call", "f", {"x"})}, {function});
    EXPECT_THAT(ErrorOf(Convert()), HasSubstr(message));
  }
}

TEST_F(ToInferenceTest, TakesArgumentsAndResultsOfAFunctionGraph) {
  Build({Op("a", "_Arg", {}, {{"index", int64_t{0}}}), Op("negated", "Neg", {"a"}), Op("unused", "Abs", {"a"}),
         Op("second", "_Retval", {"a"}, {{"index", int64_t{1}}}),
         Op("first", "_Retval", {"negated"}, {{"index", int64_t{0}}})});
  ASSERT_OK(Convert());
  EXPECT_THAT(Outputs(), ElementsAre("first", "second"));
  EXPECT_THAT(Run({1, 2}), ElementsAre(-1, -2));
}

TEST_F(ToInferenceTest, NamesACutAfterItsPortAndMovesTheNamesakeAside) {
  const Attrs types = {{"output_types", std::vector{DType::kInt64, DType::kFloat}},
                       {"output_shapes", std::vector<Shape>{{8}, {8, 2}}}};
  Build({Op("iterator", "IteratorV2", {}, types), Op("next", "IteratorGetNext", {"iterator"}, types),
         Op("next_1", "Neg", {"next:1"}), Indices("dims", {8, 1, 2}), Op("y", "Reshape", {"next_1", "dims"})});
  ASSERT_OK(Convert());
  EXPECT_THAT(Inputs(), ElementsAre("next_1 float[?,2]"));
  EXPECT_EQ(result_.inputs[0].source, "next:1");
  EXPECT_THAT(Run({1, 2, 3, 4}), ElementsAre(-1, -2, -3, -4));
}

TEST_F(ToInferenceTest, KeepsABatchSizeThatMatters) {
  const std::vector<NodeSpec> cases[] = {
      {Indices("axis", {0}), Op("y", "Mean", {"x", "axis"})},
      {Const("rows", Weights()), Op("y", "Add", {"x", "rows"})},
      {Indices("dims", {1, 4}), Op("y", "Reshape", {"x", "dims"})},
      {Op("y", "MatMul", {"x", "x"}, {{"transpose_b", true}})},
      {Op("y", "Mystery", {"x"})},
  };
  for (std::vector<NodeSpec> specs : cases) {
    specs.push_back(Source("x", "Placeholder", {2, 2}));
    Build(specs);
    ASSERT_OK(Convert());
    EXPECT_THAT(Inputs(), ElementsAre("x float[2,2]")) << PrintGraph(model_.graph);
  }
}

TEST_F(ToInferenceTest, AppliesTheUsersValuesShapesAndNames) {
  Build({Source("x", "Placeholder", Shape()), Source("gain", "Placeholder", {2}), Op("y", "Mul", {"x", "gain"}),
         Op("z", "Neg", {"y"})});
  options_ = {.inputs = {"x:0"}, .outputs = {"y"}, .input_shapes = {{"x", {-1, 2}}}};
  EXPECT_THAT(ErrorOf(Convert()), HasSubstr("also need 'gain'"));
  options_.set_values = {{"gain", "2,3"}};
  ASSERT_OK(Convert());
  EXPECT_THAT(Inputs(), ElementsAre("x float[?,2]"));
  EXPECT_THAT(Run({1, 1}), ElementsAre(2, 3));
}

TEST_F(ToInferenceTest, ExplainsOptionsThatDoNotFit) {
  Build({Source("x", "Placeholder", {-1, 2}), Const("no", Tensor::Scalar(false)), Op("gate", "Switch", {"x", "no"}),
         Op("never", "Neg", {"gate:1"}), Op("y", "Merge", {"gate", "never"}, {{"N", int64_t{2}}})});
  const std::pair<InferenceOptions, std::string> cases[] = {
      {{.signature = "predict"}, "no signature 'predict'"},
      {{.inputs = {"z"}}, "no node named 'z'"},
      {{.inputs = {"x:1"}}, "has no output 1"},
      {{.outputs = {"never:3"}}, "has no output 3"},
      {{.outputs = {"y", "y"}}, "named twice"},
      {{.outputs = {"never"}}, "never takes"},
      {{.input_shapes = {{"y", {1, 2}}}}, "the inputs are x"},
      {{.input_shapes = {{"x", {2}}}}, "has 1 axes"},
      {{.set_values = {{"no", "maybe"}}}, "not a value of type bool"},
      {{.set_values = {{"no", "1,0"}}}, "do not fit"},
  };
  for (const auto& [options, message] : cases) EXPECT_THAT(ErrorOf(ToInference(model_, options)), HasSubstr(message));
}

TEST_F(ToInferenceTest, KeepsTheConstantOfABranchInThatBranch) {
  Build({Source("x", "Placeholder", {-1, 2}), Const("zero", Tensor::Scalar(0.0F)), Indices("axes", {0, 1}),
         Op("sum", "Sum", {"x", "axes"}), Op("positive", "Greater", {"sum", "zero"}),
         Op("gate", "Switch", {"x", "positive"}), Op("log", "PrintV2", {"gate:1"}),
         Const("seven", Tensor::Of<float>({1, 2}, {7, 7}), {"^log"}),
         Op("y", "Merge", {"seven", "gate"}, {{"N", int64_t{2}}})});
  ASSERT_OK(Convert());
  EXPECT_THAT(Ops(), Not(Contains("PrintV2")));
  ASSERT_THAT(result_.graph.Find("seven")->control_inputs(), ::testing::SizeIs(1));
  EXPECT_THAT(Run({1, 2}), ElementsAre(7, 7));
  EXPECT_THAT(Run({-1, -2}), ElementsAre(-1, -2));
}

std::vector<NodeSpec> NormInTrainingMode() {
  return {Source("x", "Placeholder", {-1, 2}),
          Indices("dims", {-1, 1, 1, 2}),
          Op("image", "Reshape", {"x", "dims"}),
          Const("gamma", Tensor::Vector<float>({1, 1})),
          Const("beta", Tensor::Vector<float>({0, 0})),
          Const("none", Tensor(DType::kFloat, {0})),
          Op("norm", "FusedBatchNorm", {"image", "gamma", "beta", "none", "none"}, {{"epsilon", 1e-4F}}),
          Op("y", "Identity", {"norm"})};
}

TEST_F(ToInferenceTest, FindsMovingStatisticsThroughTheirUpdates) {
  std::vector<NodeSpec> specs = NormInTrainingMode();
  Build(specs);
  ASSERT_OK(Convert());
  EXPECT_THAT(result_.notes, Contains(HasSubstr("No moving statistics")));
  EXPECT_THAT(Run({1, 5, 3, 1}), Pointwise(FloatNear(1e-3), {-1, 1, 1, -1}));

  specs.push_back(Const("rate", Tensor::Scalar(0.1F)));
  for (const std::string port : {"1", "2"}) {
    specs.insert(specs.end(), {Source("v" + port, "VariableV2", {2}),
                               Op("init" + port, "Assign", {"v" + port, port == "1" ? "beta" : "gamma"}),
                               Op("gap" + port, "Sub", {"v" + port, "norm:" + port}),
                               Op("step" + port, "Mul", {"gap" + port, "rate"}),
                               Op("update" + port, "AssignSub", {"v" + port, "step" + port})});
  }
  Build(specs);
  Save({{"v1", Tensor::Vector<float>({1, 2})}, {"v2", Tensor::Vector<float>({4, 16})}});
  ASSERT_OK(Convert());
  EXPECT_THAT(Run({5, 6}), Pointwise(FloatNear(1e-3), {2, 1}));
  Save({{"v1", Tensor::Vector<float>({0, 0})}, {"v2", Tensor::Vector<float>({1, 1})}});
  EXPECT_THAT(ErrorOf(Convert()), HasSubstr("'norm' were never updated"));
}

std::vector<NodeSpec> DropoutUnderASwitch() {
  return {Source("x", "Placeholder", {-1, 2}),
          Source("mode", "Placeholder", Shape::Scalar(), DType::kBool),
          Op("gate", "Switch", {"x", "mode"}),
          Op("dims", "Shape", {"gate:1"}),
          {{"unit", "RandomUniform", {{"dtype", DType::kFloat}, {"T", DType::kInt32}}}, {"dims"}},
          Const("keep", Tensor::Scalar(0.5F)),
          Op("shifted", "Add", {"unit", "keep"}),
          Op("mask", "Floor", {"shifted"}),
          Op("scaled", "RealDiv", {"gate:1", "keep"}),
          Op("dropped", "Mul", {"scaled", "mask"}),
          Op("y", "Merge", {"gate", "dropped"}, {{"N", int64_t{2}}})};
}

TEST_F(ToInferenceTest, SetsASwitchUnlessTheUserDoes) {
  Build(DropoutUnderASwitch());
  ASSERT_OK(Convert());
  EXPECT_THAT(result_.notes, Contains(HasSubstr("'mode' to false")));
  EXPECT_THAT(Run({1, 2}), ElementsAre(1, 2));
  options_.set_values = {{"mode", "true"}};
  ASSERT_OK(Convert());
  EXPECT_THAT(Ops(), AllOf(Contains("RandomUniform"), Not(Contains("Switch"))));
}

TEST_F(ToInferenceTest, PassesRunAloneAndFindNothingTheSecondTime) {
  Build(DropoutUnderASwitch());
  Graph& graph = model_.graph;
  graph.SetOutputs({{"y", graph.Find("y")->output()}});
  ASSERT_OK(InferTypes(graph));
  PassContext context;
  EXPECT_EQ(RunPasses(InferencePasses(), graph, context), absl::StatusOr<bool>(true));
  EXPECT_THAT(PrintGraph(graph), Not(HasSubstr("Random")));
  EXPECT_EQ(RunPasses(InferencePasses(), graph, context), absl::StatusOr<bool>(false));
}

TEST_F(ToInferenceTest, LeavesItsOwnFilesAsTheyAre) {
  Build({Source("x", "Placeholder", {1, 2}), Op("inner", "Neg", {"x"}, {{kGraphOutputAttr, Ints{1, 0}}}),
         Op("y", "Abs", {"inner"}, {{kGraphOutputAttr, Ints{0, 0}}})});
  ASSERT_OK(Convert());
  EXPECT_THAT(Outputs(), ElementsAre("y", "inner"));
  EXPECT_THAT(Inputs(), ElementsAre("x float[1,2]"));
}

TEST_F(ToInferenceTest, AnEmptyShapeOfAnOldProducerIsUnknown) {
  Build({Source("x", "Placeholder", Shape::Scalar()), Op("y", "Neg", {"x"})});
  model_.graph.header().producer = 15;
  ASSERT_OK(Convert());
  EXPECT_THAT(Inputs(), ElementsAre("x float[*]"));
}

TEST_F(ToInferenceTest, WalksALongChainWithoutRecursion) {
  constexpr int kLength = 100'000;
  std::vector<NodeSpec> specs = {Source("x", "Placeholder", {1, 2}), Const("0", Tensor::Scalar(true))};
  for (int i = 0; i < kLength; ++i) specs.push_back({{std::to_string(i + 1), "LogicalNot"}, {std::to_string(i)}});
  specs.insert(specs.end(), {Op("gate", "Switch", {"x", std::to_string(kLength)}), Op("negated", "Neg", {"gate:1"}),
                             Op("y", "Merge", {"gate", "negated"}, {{"N", int64_t{2}}})});
  Build(specs);
  ASSERT_OK(Convert());
  EXPECT_THAT(Run({1, 2}), ElementsAre(-1, -2));
}

}  // namespace
}  // namespace quantize
