#pragma once

#include <random>
#include <string>
#include <vector>

#include "rewriter/graph/graph.h"
#include "rewriter/ops/ops.h"

namespace quantize {

struct Codes {
  Value value;
  int zero_point;
};

// Writes the eightbit recipes node by node, with random constants, independently of the lowering.
class Recipes {
 public:
  Graph graph;

  Value Op(std::string op, std::vector<Value> inputs, Attrs attrs = {{"T", DType::kFloat}}) {
    const Node& node = graph.Add({op, op, std::move(attrs)}, std::move(inputs));
    // The inputs of a Merge in a loop are completed later.
    InferNodeTypes(graph, node).IgnoreError();
    return node.output();
  }
  Value Const(Tensor tensor) { return Op("Const", {}, ConstAttrs(std::move(tensor))); }
  Value Scalar(float value) { return Const(Tensor::Scalar(value)); }
  Value Indices(const std::vector<int32_t>& values, Dims dims) { return Const(Tensor::Of(std::move(dims), values)); }
  Value Cast(Value x, DType to) { return Op("Cast", {x}, {{"SrcT", x.dtype()}, {"DstT", to}}); }
  Value Bitcast(Value x, DType to) { return Op("Bitcast", {x}, {{"T", x.dtype()}, {"type", to}}); }

  // Whole numbers from `low` to `high`, times `unit`.
  Tensor Random(const Dims& dims, int low, int high, float unit = 1) {
    Tensor tensor(DType::kFloat, dims);
    for (float& value : tensor.mutable_floats())
      value = static_cast<float>(low + static_cast<int>(random_() % (high - low + 1))) * unit;
    return tensor;
  }
  Value RandomCodes(const Dims& dims) {
    return Const(Random(dims, 0, 255).CastTo(DType::kUint8).Bitcast(DType::kQuint8));
  }

  Value Input(const Dims& dims) {
    const Value input = Op("Placeholder", {}, {{"dtype", DType::kFloat}, {"shape", Shape(dims)}});
    graph.SetInputs({input.node});
    return input;
  }
  Codes InputCodes(const Dims& dims, int zero_point = 100) { return Tail(Input(dims), Scalar(1.5f), zero_point); }

  Value Low(int zero_point, float step = 1) { return Scalar(static_cast<float>(-zero_point) * step); }
  Value High(int zero_point, float step = 1) { return Scalar(static_cast<float>(255 - zero_point) * step); }
  Value D(Codes x, float step = 1) {
    return Op("Dequantize", {x.value, Low(x.zero_point, step), High(x.zero_point, step)}, {{"T", DType::kQuint8}});
  }
  Codes Q(Value x, int zero_point) {
    return {Op("QuantizeV2", {x, Low(zero_point), High(zero_point)}, {{"T", DType::kQuint8}}), zero_point};
  }
  Codes Round(Value x, int zero_point = 90) { return Q(Op("Rint", {x}), zero_point); }
  Codes Tail(Value x, Value factor, int zero_point = 90) { return Round(Op("Mul", {x, factor}), zero_point); }

  static Attrs Window(int64_t stride, const std::string& padding, Attrs more = {{"T", DType::kFloat}}) {
    more["strides"] = Ints{1, stride, stride, 1};
    more["padding"] = padding;
    return more;
  }
  Value Products(const std::string& op, Codes x, const Dims& filter, int weight_zero, Attrs attrs) {
    return Op(
        op, {x.value, RandomCodes(filter), Low(x.zero_point), High(x.zero_point), Low(weight_zero), High(weight_zero)},
        std::move(attrs));
  }
  Value Conv(Codes x, int64_t size, int64_t channels, int64_t stride = 1, const std::string& padding = "SAME",
             int weight_zero = 128) {
    const Attrs types = {{"Tinput", DType::kQuint8}, {"Tfilter", DType::kQuint8}, {"out_type", DType::kQint32}};
    return Products("QuantizedConv2D", x, {size, size, Channels(x.value), channels}, weight_zero,
                    Window(stride, padding, types));
  }
  Value Dense(Codes x, int64_t channels) {
    return Products("QuantizedMatMul", x, {Channels(x.value), channels}, 128,
                    {{"T1", DType::kQuint8}, {"T2", DType::kQuint8}, {"Toutput", DType::kQint32}});
  }
  Value Depthwise(Value x, int64_t size, int64_t stride = 1, const std::string& padding = "SAME",
                  int64_t multiplier = 1) {
    const Value weights = Const(Random({size, size, Channels(x), multiplier}, -127, 127).CastTo(DType::kInt8));
    return Op("DepthwiseConv2dNative", {x, Cast(weights, DType::kFloat)}, Window(stride, padding));
  }

  // The sum with a bias added in `dtype`, as floats.
  Value Biased(Value sum, DType dtype = DType::kFloat, float unit = 1) {
    if (sum.dtype() != dtype) sum = Cast(sum, dtype);
    sum = Op("BiasAdd", {sum, Const(Random({Channels(sum)}, -3000, 3000, unit).CastTo(dtype))}, {{"T", dtype}});
    return dtype == DType::kFloat ? sum : Cast(sum, DType::kFloat);
  }
  Value Scaled(Value x) { return Op("Mul", {x, Const(Random({Channels(x)}, -2, 6, 0x1p-11f))}); }
  Codes Finish(Value sum, int zero_point = 90) { return Round(Scaled(Biased(sum)), zero_point); }

  Codes Pad(Codes x, int code) {
    const Value padded = Op("PadV2",
                            {Bitcast(x.value, DType::kUint8), Indices({0, 0, 1, 2, 0, 1, 0, 0}, {4, 2}),
                             Const(Tensor::Scalar(static_cast<uint8_t>(code)))},
                            {{"T", DType::kUint8}});
    return {Bitcast(padded, DType::kQuint8), x.zero_point};
  }
  Codes Table(Codes x) {
    return {Op("GatherV2", {RandomCodes({256}), Cast(x.value, DType::kInt32), Indices({0}, {})},
               {{"Tparams", DType::kQuint8}, {"Tindices", DType::kInt32}, {"Taxis", DType::kInt32}}),
            120};
  }
  Value Concat(std::vector<Value> parts, int axis) {
    const Attrs attrs = {{"T", parts[0].dtype()}, {"N", static_cast<int64_t>(parts.size())}};
    parts.push_back(Indices({axis}, {}));
    return Op("ConcatV2", parts, attrs);
  }
  Value Reduce(const std::string& op, Value x, const std::vector<int32_t>& axes, bool keep_dims = true) {
    return Op(op, {x, Const(Tensor::Vector(axes))}, {{"T", DType::kFloat}, {"keep_dims", keep_dims}});
  }
  Value Reshape(Value x, const std::vector<int32_t>& dims) {
    return Op("Reshape", {x, Const(Tensor::Vector(dims))}, {{"T", x.dtype()}});
  }

  static int64_t Channels(Value x) { return x.shape().dim(-1); }

 private:
  std::mt19937 random_{7};
};

}  // namespace quantize
