#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>

#include "absl/strings/str_join.h"
#include "quant_kernels/dispatch.h"
#include "rewriter/runtime/executor.h"
#include "tests/rewriter/engine/recipes.h"
#include "tests/support/status_matchers.h"

namespace quantize {
namespace {

const Dims kImage = {-1, 10, 9, 6};

struct Case {
  std::string name;
  // The steps that the engine should make of it.
  std::string plan;
  std::function<Value(Recipes&)> build;
};

void PrintTo(const Case& test, std::ostream* out) { *out << test.name; }

Value RunTimeLayer(Recipes& r, Value x, bool is_signed, const std::vector<int32_t>& axes,
                   const std::function<Value(Codes)>& products) {
  const Value peak = r.Op("Maximum", {r.Reduce("Max", is_signed ? r.Op("Abs", {x}) : x, axes), r.Scalar(1e-20f)});
  const Value sum = products(r.Tail(x, r.Op("RealDiv", {r.Scalar(is_signed ? 127 : 255), peak}), is_signed ? 128 : 0));
  const Value scale = r.Op("Mul", {peak, r.Const(r.Random({Recipes::Channels(sum)}, 1, 99, 1e-6f))});
  return r.Biased(r.Op("Mul", {sum.dtype() == DType::kFloat ? sum : r.Cast(sum, DType::kFloat), scale}), DType::kFloat,
                  0.001f);
}

Codes Residual(Recipes& r, Value sum, Codes skip) {
  return r.Round(r.Op("AddV2", {r.D(skip, 0.625f), r.Scaled(r.Biased(sum))}));
}

Value MaxPool(Recipes& r, Codes x, const std::string& padding) {
  return r.Op("QuantizedMaxPool", {x.value, r.Low(x.zero_point), r.High(x.zero_point)},
              Recipes::Window(2, padding, {{"T", DType::kQuint8}, {"ksize", Ints{1, 3, 3, 1}}}));
}

// Applies a layer three times in a while loop, its weights entering from outside.
Value Loop(Recipes& r) {
  const auto enter = [&](Value x, bool is_constant) {
    return r.Op("Enter", {x}, {{"T", x.dtype()}, {"frame_name", std::string("loop")}, {"is_constant", is_constant}});
  };
  const auto merge = [&](Value x) { return r.Op("Merge", {x, x}, {{"T", DType::kFloat}, {"N", int64_t{2}}}); };
  const Value count = merge(enter(r.Scalar(0), false)), state = merge(enter(r.Input({-1, 8}), false));
  const Value more = r.Op("LoopCond", {r.Op("Less", {count, r.Scalar(3)})}, {});
  const Node* counter = r.Op("Switch", {count, more}).node;
  const Node* carried = r.Op("Switch", {state, more}).node;
  const Value layer = r.D(r.Finish(r.Dense(r.Tail(carried->output(1), r.Scalar(1.5f)), 8)));
  r.graph.SetInput(*count.node, 1, r.Op("NextIteration", {r.Op("Add", {counter->output(1), r.Scalar(1)})}));
  r.graph.SetInput(*state.node, 1, r.Op("NextIteration", {layer}));
  for (const Node* node : r.graph.nodes()) {
    for (int i = 0; i < node->num_inputs() && !node->Is("Enter"); ++i) {
      if (node->input(i).constant() != nullptr) r.graph.SetInput(*node, i, enter(node->input(i), true));
    }
  }
  return r.Op("Exit", {carried->output(0)});
}

const Case kRecipes[] = {
    {"Conv", "quantize, conv 3x3/2, dequantize",
     [](Recipes& r) { return r.Op("Mul", {r.D(r.Finish(r.Conv(r.InputCodes(kImage), 3, 21, 2))), r.Scalar(0.3f)}); }},
    {"IntegerBiasAndClip", "quantize, conv 1x1",
     [](Recipes& r) {
       const Value whole = r.Op("Rint", {r.Scaled(r.Biased(r.Conv(r.InputCodes(kImage), 1, 70), DType::kInt32))});
       return r.Q(r.Op("ClipByValue", {whole, r.Scalar(-9), r.Scalar(20)}), 30).value;
     }},
    {"AsymmetricWeightsToFloat", "quantize, conv 3x3",
     [](Recipes& r) { return r.Scaled(r.Cast(r.Conv(r.InputCodes(kImage), 3, 5, 1, "VALID", 97), DType::kFloat)); }},
    {"Patches", "quantize, conv 2x3/3",
     [](Recipes& r) {
       const Attrs window = {{"T", DType::kFloat},
                             {"ksizes", Ints{1, 2, 3, 1}},
                             {"strides", Ints{1, 3, 1, 1}},
                             {"rates", Ints{1, 1, 2, 1}},
                             {"padding", std::string("SAME")}};
       return r
           .Finish(r.Conv(r.Q(r.Op("ExtractImagePatches", {r.D(r.InputCodes(kImage))}, window), 100), 1, 7, 1, "VALID"))
           .value;
     }},
    {"PaddedLayers", "quantize, conv 3x3/2, depthwise 3x3+table",
     [](Recipes& r) {
       const Codes x = r.Finish(r.Conv(r.Pad(r.InputCodes(kImage), 100), 3, 20, 2), 0);
       return r.Table(r.Finish(r.Depthwise(r.D(r.Pad(x, 0)), 3, 1, "VALID", 2))).value;
     }},
    {"AsymmetricDepthwise", "quantize, depthwise 5x5/2",
     [](Recipes& r) {
       const Value stored = r.Const(r.Random({5, 5, 6, 1}, 0, 255).CastTo(DType::kUint8));
       const Value weights = r.Op("Sub", {r.Cast(stored, DType::kFloat), r.Scalar(31)});
       return r.Finish(r.Op("DepthwiseConv2dNative", {r.D(r.InputCodes(kImage)), weights}, Recipes::Window(2, "SAME")))
           .value;
     }},
    {"DilatedDepthwise", "quantize, depthwise 3x3",
     [](Recipes& r) {
       const Value block = r.Indices({2, 2}, {2});
       const Value blocks = r.Op("SpaceToBatchND", {r.D(r.InputCodes(kImage)), block, r.Indices({2, 2, 2, 3}, {2, 2})});
       return r
           .Finish(r.Op("BatchToSpaceND", {r.Depthwise(blocks, 3, 1, "VALID"), block, r.Indices({3, 0, 0, 1}, {2, 2})}))
           .value;
     }},
    {"ComputedBlocks", "quantize, depthwise 3x3",
     [](Recipes& r) {
       const Codes x = r.InputCodes(kImage);
       const Attrs ints = {{"T", DType::kInt32}};
       const Value size = r.Op("Size", {r.graph.inputs()[0]->output()});
       const Value odd =
           r.Op("FloorMod", {r.Op("FloorDiv", {size, r.Indices({1080}, {})}, ints), r.Indices({2}, {})}, ints);
       const Value margins = r.Op(
           "Add", {r.Indices({2, 2, 2, 3}, {2, 2}), r.Op("Mul", {odd, r.Indices({2, 0, 0, 0}, {2, 2})}, ints)}, ints);
       const Value block = r.Indices({2, 2}, {2});
       const Value sum = r.Depthwise(r.Op("SpaceToBatchND", {r.D(x), block, margins}), 3, 1, "VALID");
       return r.Finish(r.Op("BatchToSpaceND", {sum, block, margins})).value;
     }},
    {"UnequalStrides", "quantize, depthwise 3x3/4, conv 1x1",
     [](Recipes& r) {
       const Value sum = r.Op("StridedSlice",
                              {r.Depthwise(r.D(r.InputCodes(kImage)), 3), r.Indices({0, 1, 2, 0}, {4}),
                               r.Indices({0, 0, 0, 0}, {4}), r.Indices({1, 2, 1, 1}, {4})},
                              {{"T", DType::kFloat}, {"Index", DType::kInt32}, {"end_mask", int64_t{15}}});
       return r.Finish(r.Conv(r.Finish(sum), 1, 5, 2)).value;
     }},
    {"AveragePool", "quantize, depthwise 3x3/2",
     [](Recipes& r) {
       return r.Tail(r.Depthwise(r.D(r.InputCodes(kImage)), 3, 2), r.Const(r.Random({1, 5, 5, 1}, 1, 9, 0.001f))).value;
     }},
    {"ResidualBeforeStrides", "quantize, conv 3x3/2, max pool, conv 1x1+add, conv 1x1, conv 1x1+add",
     [](Recipes& r) {
       const Codes input = r.InputCodes(kImage);
       const Codes x = Residual(r, r.Conv(r.Finish(r.Conv(input, 3, 9)), 1, 6), input);
       return Residual(r, r.Conv(x, 1, 8, 2), r.Finish(r.Conv(x, 1, 8, 2, "VALID"))).value;
     }},
    {"SqueezeExcite", "quantize, mean, dense+table, reshape, mul, add",
     [](Recipes& r) {
       const Codes x = r.InputCodes(kImage);
       const Codes gate = r.Table(r.Finish(r.Dense(r.Tail(r.Reduce("Sum", r.D(x), {1, 2}, false), r.Scalar(0.1f)), 6)));
       const Value product = r.Op("Mul", {r.D(x), r.D({r.Reshape(gate.value, {-1, 1, 1, 6}), gate.zero_point})});
       const Codes gated = r.Tail(r.Op("Rint", {product}), r.Scalar(0.01f));
       return r.Round(r.Op("Add", {r.D(gated, 0.5f), r.D({r.RandomCodes({9, 1}), 3}, 0.125f)})).value;
     }},
    {"Concats", "quantize, conv 1x1, depthwise 3x3, concat, table, concat",
     [](Recipes& r) {
       const Codes x = r.InputCodes(kImage);
       const Codes joined = {
           r.Concat({r.Finish(r.Conv(x, 1, 5)).value, x.value, r.Finish(r.Depthwise(r.D(x), 3)).value}, -1), 90};
       return r.Round(r.Concat({r.D(joined), r.D(r.Tail(r.D(joined), r.Scalar(-0.7f)), 1.25f)}, 1)).value;
     }},
    {"PoolsAndPads", "quantize, max pool, pad, max pool",
     [](Recipes& r) {
       const Value x = r.Tail(r.Input(kImage), r.Const(r.Random({6}, -2, 2))).value;
       return MaxPool(r, r.Pad({MaxPool(r, r.Pad({x, 90}, 200), "VALID"), 90}, 7), "SAME");
     }},
    {"RunTimeRanges",
     "peak, quantize by peak, conv 3x3, peak, quantize by peak, depthwise 3x3+add, reshape, peak, quantize by peak, "
     "dense",
     [](Recipes& r) {
       const Value x = r.Op(
           "Relu6", {RunTimeLayer(r, r.Input(kImage), true, {1, 2, 3}, [&](Codes c) { return r.Conv(c, 3, 20); })});
       const Value y =
           r.Op("Add", {x, RunTimeLayer(r, x, false, {1, 2}, [&](Codes c) { return r.Depthwise(r.D(c), 3); })});
       return RunTimeLayer(r, r.Reshape(y, {-1, 1800}), true, {1}, [&](Codes c) { return r.Dense(c, 4); });
     }},
    // Small whole numbers, which every order of summation adds alike.
    {"FloatLayers", "float conv 3x3+add, reshape, float dense",
     [](Recipes& r) {
       const Value x = r.Input(kImage);
       const Value padded = r.Op("Pad", {x, r.Indices({0, 0, 2, 0, 1, 1, 0, 0}, {4, 2})});
       const Value sum =
           r.Biased(r.Op("Conv2D", {padded, r.Const(r.Random({3, 3, 6, 6}, -2, 2))}, Recipes::Window(1, "VALID")));
       return r.Op("MatMul",
                   {r.Reshape(r.Op("Relu", {r.Op("Add", {sum, x})}), {-1, 540}), r.Const(r.Random({3, 540}, -1, 1))},
                   {{"T", DType::kFloat}, {"transpose_b", true}});
     }},
    {"FloatArithmetic", "float arithmetic, float mean, float arithmetic",
     [](Recipes& r) {
       const Value x = r.Input({-1, 50, 41, 21});
       const Value swish =
           r.Op("Mul", {r.Op("Mul", {x, r.Op("Relu6", {r.Op("Add", {r.Scalar(3), x})})}), r.Scalar(0.17f)});
       const Value gated = r.Op("Mul", {r.Reduce("Mean", swish, {1, 2}), swish});
       return r.Op("RealDiv",
                   {r.Op("Sub", {r.Op("Minimum", {r.Scalar(9), r.Biased(gated)}), r.Const(r.Random({41, 21}, 0, 9))}),
                    r.Const(r.Random({1, 1, 1, 21}, 1, 9))});
     }},
    {"FloatAttention", "float matmul, float matmul",
     [](Recipes& r) {
       const Value x = r.Input({-1, 2, 3, 5});
       return r.Op("BatchMatMulV2", {r.Op("BatchMatMulV2", {x, x}, {{"T", DType::kFloat}, {"adj_y", true}}), x});
     }},
    {"TransposedKeys", "float matmul, softmax",
     [](Recipes& r) {
       const Value x = r.Input({-1, 35, 19});
       const Value keys = r.Op("Transpose", {x, r.Indices({0, 2, 1}, {3})});
       return r.Op("Softmax", {r.Op("BatchMatMulV2", {x, keys})});
     }},
    {"TwiceTransposedKeys", "float matmul",
     [](Recipes& r) {
       const Value x = r.Input({-1, 5, 5});
       const Value keys = r.Op("Transpose", {x, r.Indices({0, 2, 1}, {3})});
       return r.Op("BatchMatMulV2", {x, keys}, {{"T", DType::kFloat}, {"adj_y", true}});
     }},
    {"Variance", "float mean, float arithmetic, float mean",
     [](Recipes& r) {
       const Value x = r.Input({-1, 11, 21});
       return r.Reduce("Mean", r.Op("SquaredDifference", {r.Reduce("Mean", x, {2}), x}), {2});
     }},
    {"OuterDifference", "float mean, float arithmetic",
     [](Recipes& r) {
       const Value mean = r.Reduce("Mean", r.Input({-1, 70, 3}), {2});
       return r.Op("Relu", {r.Op("Sub", {mean, r.Const(r.Random({37}, -9, 9))})});
     }},
    {"FloatPools", "float max pool, float average pool, float average pool, float mean",
     [](Recipes& r) {
       const Attrs size = {{"T", DType::kFloat}, {"ksize", Ints{1, 3, 2, 1}}};
       const Value padded = r.Op("Pad", {r.Input({-1, 10, 9, 70}), r.Indices({0, 0, 2, 0, 1, 1, 0, 0}, {4, 2})});
       const Value mean = r.Op("AvgPool", {r.Op("MaxPool", {padded}, Recipes::Window(2, "VALID", size))},
                               Recipes::Window(1, "SAME", size));
       return r.Reduce("Mean", r.Op("AvgPool", {mean}, Recipes::Window(1, "VALID", size)), {-1}, false);
     }},
    {"LargeEnoughToSlice", "quantize, conv 1x1, depthwise 3x3/2",
     [](Recipes& r) {
       return r.Finish(r.Depthwise(r.D(r.Finish(r.Conv(r.InputCodes({-1, 60, 60, 4}), 1, 40))), 3, 2)).value;
     }},
    {"Loop", "quantize, dense, dequantize, float arithmetic", Loop},
};

// Graphs that resemble a recipe and mean something else.
const Case kNearMisses[] = {
    {"FractionalBias", "quantize, float arithmetic, quantize",
     [](Recipes& r) {
       return r.Tail(r.Biased(r.Conv(r.InputCodes(kImage), 1, 4), DType::kFloat, 0.37f), r.Scalar(0.5f)).value;
     }},
    {"ShiftedWindows", "", [](Recipes& r) { return r.Finish(r.Conv(r.InputCodes({-1, 9, 9, 2}), 1, 4, 3)).value; }},
    {"PaddingOffTheZeroPoint", "quantize, pad, conv 3x3",
     [](Recipes& r) { return r.Finish(r.Conv(r.Pad(r.InputCodes(kImage), 0), 3, 4)).value; }},
    {"InexactStep", "quantize, dequantize, float arithmetic, quantize",
     [](Recipes& r) {
       const Codes x = r.InputCodes(kImage);
       return r.Round(r.Op("Add", {r.D(x, 0.3f), r.D(x, 0.5f)})).value;
     }},
    {"NoRint", "float arithmetic",
     [](Recipes& r) { return r.Q(r.Op("Mul", {r.Input(kImage), r.Scalar(0.5f)}), 9).value; }},
    {"TransposeOfOtherAxes", "float matmul",
     [](Recipes& r) {
       const Value x = r.Input({-1, 4, 4, 4});
       return r.Op("BatchMatMulV2", {x, r.Op("Transpose", {x, r.Indices({0, 2, 3, 1}, {4})})});
     }},
    {"FactorAlongWidth", "quantize",
     [](Recipes& r) { return r.Tail(r.Input({-1, 6, 6}), r.Const(r.Random({6, 1}, 1, 5))).value; }},
    {"SumOverTheBatch", "quantize, mean",
     [](Recipes& r) { return r.Tail(r.Reduce("Sum", r.D(r.InputCodes({-1, 70000})), {0}), r.Scalar(0.3f)).value; }},
};

std::string FusedPlan(const std::vector<StepProfile>& profile) {
  std::vector<std::string> kinds;
  for (const StepProfile& step : profile) {
    if (step.fused) kinds.push_back(step.kind);
  }
  return absl::StrJoin(kinds, ", ");
}

class EngineTest : public testing::TestWithParam<Case> {
 protected:
  void Build(const Case& test) {
    r_.graph.SetOutputs({{"output", test.build(r_)}});
    ASSERT_OK(InferTypes(r_.graph));
  }
  std::vector<Tensor> Feeds(int64_t batch) {
    Dims dims = r_.graph.inputs()[0]->output().shape().dims();
    dims[0] = batch;
    return {r_.Random(dims, -90, 90)};
  }

  Recipes r_;
};

TEST_P(EngineTest, FusesAndGivesTheReferenceBits) {
  ASSERT_NO_FATAL_FAILURE(Build(GetParam()));
  ASSERT_OK_AND_ASSIGN(const auto reference, CreateReferenceExecutor(r_.graph));
  std::vector<std::vector<Tensor>> feeds = {Feeds(1), Feeds(3)}, expected;
  for (const std::vector<Tensor>& feed : feeds) {
    ASSERT_OK_AND_ASSIGN(expected.emplace_back(), reference->Run(feed));
  }
  for (const kernels::KernelSet* kernels : kernels::SupportedKernelSets()) {
    for (const int threads : {1, 2}) {
      ASSERT_OK_AND_ASSIGN(const auto engine, CreateEngine(r_.graph, {.threads = threads, .isa = kernels->name}));
      for (const int i : {0, 1, 0}) {
        ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> results, engine->Run(feeds[i]));
        ASSERT_TRUE(results == expected[i]) << kernels->name << ", " << threads << " threads, feed " << i;
      }
      ASSERT_OK_AND_ASSIGN(const std::vector<StepProfile> profile, engine->Profile(feeds[0]));
      ASSERT_EQ(FusedPlan(profile), GetParam().plan);
    }
  }
}

// Each inner value in turn, whether or not fusion would have hidden it.
TEST_P(EngineTest, WatchesAndFeedsAnyValue) {
  ASSERT_NO_FATAL_FAILURE(Build(GetParam()));
  const std::vector<Tensor> feeds = Feeds(2);
  const Value input = r_.graph.inputs()[0]->output(), output = r_.graph.outputs()[0].value;
  for (const Node* node : r_.graph.nodes()) {
    // Nothing inside a loop can be fetched or fed.
    if (node->num_inputs() == 0 || (output.node->Is("Exit") && node != output.node)) continue;
    ASSERT_OK_AND_ASSIGN(const auto reference,
                         CreateReferenceExecutor(r_.graph, {.fetches = {output, node->output()}}));
    ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> expected, reference->Run(feeds));
    ASSERT_OK_AND_ASSIGN(const auto watching, CreateEngine(r_.graph, {.watched = {node->output()}}));
    std::vector<Tensor> seen;
    ASSERT_OK_AND_ASSIGN(std::vector<Tensor> results,
                         watching->Run(feeds, [&](int, const Tensor& x) { seen.push_back(x.Clone()); }));
    results.append_range(seen);
    ASSERT_TRUE(results == expected) << "watching " << node->name();

    if (!IsFloating(node->output().dtype()) && node->output().dtype() != DType::kQuint8) continue;
    const ExecutorOptions cut = {.feeds = {input, node->output()}};
    const std::vector<Tensor> replaced = {feeds[0], Tensor(expected[1].dtype(), expected[1].dims())};
    ASSERT_OK_AND_ASSIGN(const auto cut_reference, CreateReferenceExecutor(r_.graph, cut));
    ASSERT_OK_AND_ASSIGN(const auto cut_engine, CreateEngine(r_.graph, cut));
    // A peak of zero makes NaN, whose code is undefined.
    if (node->Is("Maximum")) continue;
    ASSERT_TRUE(*cut_engine->Run(replaced) == *cut_reference->Run(replaced)) << "feeding " << node->name();
  }
}

std::string CaseName(const testing::TestParamInfo<Case>& info) { return info.param.name; }
INSTANTIATE_TEST_SUITE_P(Recipes, EngineTest, testing::ValuesIn(kRecipes), CaseName);
INSTANTIATE_TEST_SUITE_P(NearMisses, EngineTest, testing::ValuesIn(kNearMisses), CaseName);

// The first steps run a sample at a time and the last ones in groups, which also read an early result.
TEST_F(EngineTest, RunsSlicesWithinGroups) {
  ASSERT_NO_FATAL_FAILURE(Build({.build = [](Recipes& r) {
    const Value x = r.Input({-1, 64, 64, 16});
    const Value early = r.Op("Relu", {r.Reduce("Mean", x, {1, 2})});
    const Value late = r.Reduce("Mean", r.Op("Mul", {x, early}), {1, 2});
    return r.Op("Softmax", {r.Op("Sub", {r.Op("Softmax", {late}), early})});
  }}));
  ASSERT_OK_AND_ASSIGN(const auto reference, CreateReferenceExecutor(r_.graph));
  const std::vector<Tensor> feeds = Feeds(19);
  ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> expected, reference->Run(feeds));
  for (const int threads : {1, 2}) {
    ASSERT_OK_AND_ASSIGN(const auto engine, CreateEngine(r_.graph, {.threads = threads}));
    ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> results, engine->Run(feeds));
    EXPECT_TRUE(results == expected) << threads << " threads";
  }
}

TEST_F(EngineTest, ReportsBadInputAsTheReferenceDoes) {
  ASSERT_NO_FATAL_FAILURE(Build(
      {.build = [](Recipes& r) { return r.Finish(r.Conv(r.InputCodes({-1, -1, -1, 3}), 5, 4, 1, "VALID")).value; }}));
  EXPECT_THAT(CreateEngine(r_.graph, {.isa = "mmx"}).status().message(), testing::HasSubstr("scalar"));
  ASSERT_OK_AND_ASSIGN(const auto reference, CreateReferenceExecutor(r_.graph));
  ASSERT_OK_AND_ASSIGN(const auto engine, CreateEngine(r_.graph));
  const std::vector<Tensor> all_feeds[] = {{},
                                           {Tensor(DType::kFloat, {1, 2, 2, 3})},
                                           {Tensor(DType::kFloat, {1, 6, 6, 2})},
                                           {Tensor(DType::kInt8, {1, 6, 6, 3})},
                                           {Tensor(DType::kFloat, {0, 6, 6, 3})}};
  for (const std::vector<Tensor>& feeds : all_feeds) EXPECT_TRUE(engine->Run(feeds) == reference->Run(feeds));
}

}  // namespace
}  // namespace quantize
