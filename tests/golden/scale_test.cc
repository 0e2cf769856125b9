// Graphs that are too long to be golden files. A pass that recursed along one would overflow the stack, and one that
// advanced a single node per round would stop short.

#include "passes/portable/portable.h"
#include "passes/simplify/simplify.h"
#include "rewriter/ops/ops.h"
#include "tests/support/status_matchers.h"

namespace quantize {
namespace {

constexpr int kLength = 20000;

// x, a dense layer, and then `op` over and over, with the constant `operand` if there is one.
Graph ChainOf(const std::string& op, const std::optional<Tensor>& operand) {
  Graph graph;
  const Node& x = graph.Add({"x", "Placeholder", {{"dtype", DType::kFloat}, {"shape", Shape{-1, 2}}}});
  const Value weights = graph.AddConst("w", Tensor::Of<float>({2, 2}, {1, 2, 3, 4})).output();
  Value tip = graph.Add({"dense", "MatMul"}, {x.output(), weights}).output();
  for (int i = 0; i < kLength; ++i) {
    std::vector<Value> inputs = {tip};
    if (operand) inputs.push_back(graph.AddConst("operand", *operand).output());
    tip = graph.Add({"step", op}, std::move(inputs)).output();
  }
  graph.SetInputs({&x});
  graph.SetOutputs({{"y", tip}});
  return graph;
}

TEST(ScaleTest, LongChainsCollapse) {
  const std::pair<std::string, std::optional<Tensor>> chains[] = {
      {"Identity", std::nullopt},
      {"Relu", std::nullopt},
      {"AddV2", Tensor::Vector<float>({1, 2})},
      {"Transpose", Tensor::Vector<int32_t>({1, 0})},
  };
  for (const auto& [op, operand] : chains) {
    Graph graph = ChainOf(op, operand);
    PassContext context;
    ASSERT_OK(InferTypes(graph));
    ASSERT_OK(Simplify(graph, context));
    ASSERT_OK(MakePortable(graph, context));
    EXPECT_LE(graph.size(), 5) << op;
  }
}

}  // namespace
}  // namespace quantize
