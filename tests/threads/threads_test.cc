// Gives all the threaded code work enough to share. `.ci/full threads` runs this under ThreadSanitizer.

#include "quant_kernels/dispatch.h"
#include "tests/pipeline/network.h"

namespace quantize {
namespace {

Value AddLayers(Network& n) {
  const Value stem = n.Relu("stem", n.Conv("first", n.x, 32));
  const Value wide = n.HardSwish("swish", n.Depthwise("depthwise", stem, n.Normal({3, 3, 32, 1}, 0.3F)));
  const Value sum = n.Op("sum", "Add", {stem, n.Conv("narrow", wide, 32, 1)});
  Attrs window = Network::Sliding();
  window["ksize"] = window["strides"] = Ints{1, 2, 2, 1};
  const Value joined =
      n.Concat("joined", n.Op("max", "MaxPool", {sum}, window), n.Op("average", "AvgPool", {sum}, window));
  const Value mean = n.Op("mean", "Mean", {n.Conv("last", joined, 32), n.Const(Tensor::Vector<int32_t>({1, 2}))});
  return n.Op("y", "Softmax", {n.Op("dense", "MatMul", {mean, n.Const(n.Normal({32, 256}, 0.2F))})});
}

void ExpectSameOnAnyThreads(const Graph& graph, const Tensor& feed) {
  for (const kernels::KernelSet* set : kernels::SupportedKernelSets()) {
    std::vector<std::vector<Tensor>> results;
    for (const int threads : {1, 3}) {
      ASSERT_OK_AND_ASSIGN(const auto engine, CreateEngine(graph, {.threads = threads, .isa = std::string(set->name)}));
      ASSERT_OK_AND_ASSIGN(results.emplace_back(), engine->Run({&feed, 1}));
    }
    EXPECT_TRUE(results[0] == results[1]) << set->name;
  }
}

TEST(Threads, ChangeNeitherAConversionNorItsResults) {
  Network n({32, 32, 3});
  const Value output = AddLayers(n);
  n.options.calibration = Network::Source(n.Samples(8));
  ASSERT_OK_AND_ASSIGN(const Quantized alone, n.Quantize(output));
  n.options.fit.run.threads = 3;
  ASSERT_OK_AND_ASSIGN(const Quantized shared, n.Quantize(output));
  EXPECT_TRUE(alone.bytes == shared.bytes);

  Model converted;
  ASSERT_OK_AND_ASSIGN(converted.graph, ParseGraph(shared.bytes));
  ASSERT_OK_AND_ASSIGN(const InferenceGraph eightbit, ToInference(converted));
  for (const int64_t batch : {1, 4}) {
    ExpectSameOnAnyThreads(n.model.graph, n.Samples(batch));
    ExpectSameOnAnyThreads(eightbit.graph, n.Samples(batch));
  }
}

}  // namespace
}  // namespace quantize
