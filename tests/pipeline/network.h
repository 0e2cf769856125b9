#pragma once

#include <cmath>
#include <random>

#include "passes/execute.h"
#include "passes/quantize.h"
#include "rewriter/ops/ops.h"
#include "tests/support/status_matchers.h"

namespace quantize {

// Builds a small float model, layer by layer, with seeded weights.
class Network {
 public:
  explicit Network(Dims sample = {8, 8, 3}, int64_t batch = kUnknownDim) : sample_(sample) {
    sample.insert(sample.begin(), batch);
    x = Op("x", "Placeholder", {}, {{"dtype", DType::kFloat}, {"shape", Shape(sample)}});
    model.graph.SetInputs({x.node});
  }

  Tensor Normal(Dims dims, float deviation = 1) {
    Tensor tensor(DType::kFloat, std::move(dims));
    for (float& value : tensor.mutable_floats()) value = deviation * normal_(random_);
    return tensor;
  }

  Value Op(const std::string& name, const std::string& op, std::vector<Value> inputs,
           Attrs attrs = {{"T", DType::kFloat}}) {
    const Node& node = model.graph.Add({name, op, std::move(attrs)}, std::move(inputs));
    EXPECT_OK(InferNodeTypes(model.graph, node));
    return node.output();
  }
  Value Const(Tensor value) { return model.graph.AddConst("constant", std::move(value)).output(); }
  Value Scalar(float value) { return Const(Tensor::Scalar(value)); }
  Value Relu(const std::string& name, Value input) { return Op(name, "Relu", {input}); }

  static Attrs Sliding() {
    return {{"T", DType::kFloat}, {"strides", Ints{1, 1, 1, 1}}, {"padding", std::string("SAME")}};
  }
  Value Conv(const std::string& name, Value input, Tensor weights) {
    return Op(name, "Conv2D", {input, Const(std::move(weights))}, Sliding());
  }
  Value Conv(const std::string& name, Value input, int64_t channels, int64_t size = 3) {
    const int64_t depth = input.shape().dim(3);
    return Conv(name, input,
                Normal({size, size, depth, channels}, 1 / std::sqrt(static_cast<float>(size * size * depth))));
  }
  Value Depthwise(const std::string& name, Value input, Tensor weights) {
    return Op(name, "DepthwiseConv2dNative", {input, Const(std::move(weights))}, Sliding());
  }
  Value Concat(const std::string& name, Value a, Value b) {
    return Op(name, "ConcatV2", {a, b, Const(Tensor::Scalar<int32_t>(3))}, {{"T", DType::kFloat}, {"N", int64_t{2}}});
  }
  Value HardSwish(const std::string& name, Value input) {
    const Value gate = Op("gate", "Relu6", {Op("shifted", "Add", {input, Scalar(3)})});
    return Op(name, "Mul", {Op("gated", "Mul", {input, gate}), Scalar(1.0f / 6)});
  }

  // Makes `output` the graph's only output.
  const Graph& Ending(Value output) {
    model.graph.SetOutputs({{output.name(), output}});
    options.inference.outputs = {output.name()};
    return model.graph;
  }

  Tensor Samples(int64_t count) {
    Dims dims = sample_;
    dims.insert(dims.begin(), count);
    return Normal(dims);
  }
  static DataSource Source(const Tensor& samples) {
    return [samples](const std::vector<DataInput>&) { return InMemoryDataset({samples}); };
  }

  // Calibrates on Gaussian samples unless the options have others.
  absl::StatusOr<Quantized> Quantize(Value output) {
    Ending(output);
    if (!options.calibration) options.calibration = Source(Samples(64));
    return quantize::Quantize(model, options);
  }
  double QuantizedDb(Value output) {
    const absl::StatusOr<Quantized> result = Quantize(output);
    EXPECT_OK(result);
    return result.ok() ? result->report.verification.WorstDb() : -kIdenticalDb;
  }

  Model model{.path = "network.pb"};
  QuantizeOptions options{.fit = {.run = {.threads = 1}}, .min_sqnr_db = -100, .all_integer = true};
  Value x;

 private:
  Dims sample_;
  std::mt19937 random_{1};
  std::normal_distribution<float> normal_;
};

// "fragile" takes a small difference of two large channels, which eight bits cannot resolve.
inline Value FragileNetwork(Network& n) {
  const Value pair = n.Conv("pair", n.x, Tensor::Of<float>({1, 1, 3, 2}, {50, 50, 1, 0, 0, 0}));
  const Value difference = n.Conv("fragile", n.Op("bend", "Abs", {pair}), Tensor::Of<float>({1, 1, 2, 1}, {1, -1}));
  return n.Conv("y", n.Relu("relu", n.Conv("wide", difference, 32)), 8);
}

// Multiplies the elements at `index` of the axis that has `stride` elements after it and `size` along it.
inline void ScaleSlice(Tensor& tensor, int64_t stride, int64_t size, int64_t index, float factor) {
  for (int64_t i = 0; i < tensor.size(); ++i) {
    if (i / stride % size == index) tensor.mutable_floats()[i] *= factor;
  }
}

}  // namespace quantize
