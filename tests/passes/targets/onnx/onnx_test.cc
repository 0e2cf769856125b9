// The ONNX writer and reader against each other. tests/tensorflow/test_onnx.py judges the files in ONNX Runtime.

#include <set>

#include "passes/targets/onnx/write_onnx.h"
#include "rewriter/formats/onnx/file.h"
#include "rewriter/graph/traversal.h"
#include "rewriter/graph/verifier.h"
#include "tests/pipeline/network.h"
#include "tests/support/recorded_ops.h"

namespace quantize {
namespace {

using testing::HasSubstr;

absl::StatusOr<std::vector<Tensor>> RunBytes(const std::string& bytes, const std::vector<Tensor>& feeds) {
  ASSIGN_OR_RETURN(Graph graph, ParseGraph(bytes));
  RETURN_IF_ERROR(VerifyGraph(graph));
  RETURN_IF_ERROR(InferTypes(graph));
  if (graph.inputs().size() != feeds.size()) return InvalidArgument("it has other inputs");
  ASSIGN_OR_RETURN(const auto executor, CreateReferenceExecutor(graph));
  return executor->Run(feeds);
}

// Makes one recorded value the graph's output, and returns the feeds of the inputs that it depends on.
std::vector<Tensor> Isolate(Graph& graph, const Prepared& prepared, Value value) {
  std::vector<const Node*> inputs;
  std::vector<Tensor> feeds;
  for (const Node* node : AncestorsInOrder(graph, {value.node})) {
    const auto fed = std::find(prepared.options.feeds.begin(), prepared.options.feeds.end(), node->output());
    if (fed == prepared.options.feeds.end()) continue;
    inputs.push_back(node);
    feeds.push_back(prepared.feeds[fed - prepared.options.feeds.begin()]);
  }
  graph.SetInputs(std::move(inputs));
  graph.SetOutputs({{"result", value}});
  return feeds;
}

TEST(OnnxTest, WhatIsNotRefusedReadsBackAsTensorFlowComputesIt) {
  for (const auto& [name, least] : std::map<std::string, int>{{"array", 76}, {"math", 142}, {"network", 27}}) {
    for (const Knowledge knowledge : {Knowledge::kStaticShapes, Knowledge::kFreeBatch, Knowledge::kRanks}) {
      ASSERT_OK_AND_ASSIGN(Graph graph, LoadCases(name));
      const Prepared prepared = Prepare(graph, knowledge);
      ASSERT_OK(InferTypes(graph));
      int written = 0;
      for (size_t i = 0; i < prepared.expectations.size(); ++i) {
        const Value value = prepared.options.fetches[i];
        SCOPED_TRACE(absl::StrCat(value.node->label(), " of ", name, ", knowing ", static_cast<int>(knowledge)));
        const std::vector<Tensor> feeds = Isolate(graph, prepared, value);
        PassContext context;
        const absl::StatusOr<std::string> bytes = WriteOnnx(graph, {}, context);
        if (absl::IsUnimplemented(bytes.status())) continue;
        ASSERT_OK(bytes);
        const absl::StatusOr<std::vector<Tensor>> results = RunBytes(*bytes, feeds);
        EXPECT_OK(results);
        if (!results.ok()) continue;
        const Node& expected = *prepared.expectations[i];
        EXPECT_TRUE(Agree(results->front(), expected.attr<Tensor>("value"), 1e-6 + expected.attr<float>("_tolerance")));
        ++written;
      }
      EXPECT_GE(written, least) << name;
    }
  }
}

class OnnxModelTest : public testing::Test {
 protected:
  OnnxModelTest() { n_.options.target = Target::kOnnx; }

  Value Block() {
    const Value wide = n_.HardSwish("swish", n_.Conv("expand", n_.x, 8));
    const Value filtered = n_.Relu("relu", n_.Depthwise("depthwise", wide, n_.Normal({3, 3, 8, 1}, 0.3f)));
    return n_.Conv("head", n_.Op("sum", "AddV2", {n_.Conv("project", filtered, 8, 1), wide}), 4, 1);
  }

  absl::StatusOr<onnx::File> Written(Value output) {
    ASSIGN_OR_RETURN(const Quantized result, n_.Quantize(output));
    EXPECT_GT(result.report.verification.WorstDb(), 28);
    return onnx::ParseFile(result.bytes);
  }

  absl::StatusOr<std::vector<Tensor>> Run(const onnx::File& file) {
    ASSIGN_OR_RETURN(const std::string bytes, onnx::SerializeFile(file));
    return RunBytes(bytes, {sample_});
  }

  Network n_;
  const Tensor sample_ = n_.Samples(1);
};

std::vector<std::string> OpsBetweenQuantizers(const onnx::File& file) {
  std::vector<std::string> ops;
  for (const onnx::Operation& operation : file.operations) {
    if (!operation.op.ends_with("uantizeLinear")) ops.push_back(operation.op);
  }
  return ops;
}

TEST_F(OnnxModelTest, TransposesAtTheEndsAndLeavesClampsToSaturation) {
  ASSERT_OK_AND_ASSIGN(const onnx::File file, Written(Block()));
  EXPECT_THAT(OpsBetweenQuantizers(file), testing::IsSupersetOf({"HardSwish", "Add", "Conv"}));
  EXPECT_THAT(OpsBetweenQuantizers(file), testing::Contains("Transpose").Times(2));
  EXPECT_THAT(OpsBetweenQuantizers(file), testing::Not(testing::Contains("Relu")));
  EXPECT_EQ(file.inputs[0].name + ToString(file.inputs[0].type), "xfloat[?,8,8,3]");
  EXPECT_EQ(file.outputs[0].name + ToString(file.outputs[0].type), "headfloat[?,8,8,4]");
}

TEST_F(OnnxModelTest, SignedWeightsStandForTheSameValues) {
  const Value output = Block();
  ASSERT_OK_AND_ASSIGN(const onnx::File plain, Written(output));
  n_.options.write.signed_weights = true;
  ASSERT_OK_AND_ASSIGN(const onnx::File with_signs, Written(output));
  const auto has = [](const onnx::File& file, DType dtype) {
    return std::any_of(file.initializers.begin(), file.initializers.end(),
                       [&](const auto& entry) { return entry.value.rank() == 4 && entry.value.dtype() == dtype; });
  };
  EXPECT_TRUE(has(plain, DType::kUint8) && !has(plain, DType::kInt8));
  EXPECT_TRUE(has(with_signs, DType::kInt8) && !has(with_signs, DType::kUint8));
  EXPECT_EQ(Run(plain), Run(with_signs));
}

TEST_F(OnnxModelTest, IntegerInputsAndOutputsHaveTheirGridsInTheMetadata) {
  n_.options.write.integer_io = true;
  ASSERT_OK_AND_ASSIGN(onnx::File file, Written(n_.Op("y", "Softmax", {Block()})));
  EXPECT_EQ(file.inputs[0].type.dtype, DType::kUint8);
  EXPECT_EQ(file.outputs[0].type.dtype, DType::kUint8);
  ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> right, Run(file));
  for (const char* key : {"x.scale", "x.zero_point", "y.scale", "y.zero_point"}) {
    onnx::File spoiled = file;
    spoiled.metadata.at(key) = "7";
    ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> wrong, Run(spoiled));
    EXPECT_NE(wrong, right) << key;
  }
}

TEST_F(OnnxModelTest, NamesEveryNodeThatItCannotExpress) {
  const Value first = n_.Op("first", "Cumprod", {n_.Conv("conv", n_.x, 4), n_.Const(Tensor::Scalar<int32_t>(1))});
  const Value second = n_.Op("second", "Cumprod", {first, n_.Const(Tensor::Scalar<int32_t>(2))});
  const Value third = n_.Op("third", "L2Loss", {second});
  EXPECT_THAT(ErrorOf(n_.Quantize(third)),
              testing::AllOf(HasSubstr("Cumprod 'first', 'second'"), HasSubstr("L2Loss 'third'")));
}

TEST_F(OnnxModelTest, TheReaderSaysWhatIsWrongWithAFile) {
  ASSERT_OK_AND_ASSIGN(const onnx::File good, Written(Block()));
  const auto error_after = [&](void (*spoil)(onnx::File&)) {
    onnx::File file = good;
    spoil(file);
    return ErrorOf(Run(file));
  };
  EXPECT_THAT(error_after([](onnx::File& file) { file.opset = 11; }), HasSubstr("operator set 11"));
  EXPECT_THAT(error_after([](onnx::File& file) { file.operations[0].op = "LSTM"; }),
              HasSubstr("(LSTM): only the ONNX"));
  EXPECT_THAT(error_after([](onnx::File& file) { file.operations[0].inputs = {}; }), HasSubstr("it lacks input 0"));
  EXPECT_THAT(error_after([](onnx::File& file) { file.initializers.clear(); }), HasSubstr("no earlier node computes"));
  EXPECT_THAT(error_after([](onnx::File& file) { file.outputs[0].name = "z"; }), HasSubstr("output 'z': no node"));
  EXPECT_THAT(error_after([](onnx::File& file) { file.operations.push_back(file.operations[0]); }), HasSubstr("twice"));
}

TEST_F(OnnxModelTest, DamagedBytesAreRefusedOrRead) {
  ASSERT_OK_AND_ASSIGN(const Quantized good, n_.Quantize(Block()));
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 2000; ++round) {
    std::string bytes = good.bytes;
    bytes[random() % bytes.size()] = static_cast<char>(random());
    absl::StatusOr<Graph> graph = ParseGraph(bytes);
    refused += graph.ok() && InferTypes(*graph).ok() ? 0 : 1;
  }
  EXPECT_GT(refused, 500);
  EXPECT_THAT(ErrorOf(ParseGraph(good.bytes.substr(0, good.bytes.size() / 2))), HasSubstr("truncated"));
}

}  // namespace
}  // namespace quantize
