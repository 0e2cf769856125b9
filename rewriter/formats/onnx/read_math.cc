// Functions of each element, and reductions.

#include <map>

#include "rewriter/formats/onnx/importer.h"

namespace quantize::onnx {
namespace {

// The inputs of an op that broadcasts: in NHWC if that needs no transpose.
struct Broadcasting {
  explicit Broadcasting(Importer& in) {
    bool has_plain = false;
    for (int i = 0; i < in.num_inputs(); ++i) {
      if (!in.Has(i)) continue;
      is_nhwc |= in.input(i).is_nhwc;
      has_plain |= !in.input(i).is_nhwc && (!in.input(i).stored || in.input(i).stored->rank() > 4);
    }
    is_nhwc &= !has_plain;
    for (int i = 0; i < in.num_inputs(); ++i)
      values.push_back(!in.Has(i) ? Value() : is_nhwc ? in.Nhwc(i) : in.Plain(i));
  }

  bool is_nhwc = false;
  std::vector<Value> values;
};

std::string TensorFlowNameOf(const std::string& op) {
  static const auto& names = *new std::map<std::string, std::string>{
      {"Add", "AddV2"},      {"Sum", "AddV2"},       {"Max", "Maximum"},           {"Min", "Minimum"},
      {"Round", "Rint"},     {"IsNaN", "IsNan"},     {"Not", "LogicalNot"},        {"And", "LogicalAnd"},
      {"Or", "LogicalOr"},   {"ReduceMean", "Mean"}, {"LessOrEqual", "LessEqual"}, {"GreaterOrEqual", "GreaterEqual"},
      {"ReduceSum", "Sum"},  {"ReduceMax", "Max"},   {"ReduceMin", "Min"},         {"ReduceL2", "EuclideanNorm"},
      {"ReduceProd", "Prod"}};
  const auto found = names.find(op);
  return found == names.end() ? op : found->second;
}

Value NumberLike(Importer& in, double value) { return in.Const(Tensor::Scalar(value).CastTo(in.input(0).dtype)); }

absl::Status ReadFunction(Importer& in) {
  if (!in.operation().attrs.empty()) return Unsupported("only its default attributes are read");
  return in.Yield(in.Apply(TensorFlowNameOf(in.operation().op), {in.AsHeld(0)}), in.input(0).is_nhwc);
}

absl::Status ReadArithmetic(Importer& in) {
  const Operation& operation = in.operation();
  std::string op = TensorFlowNameOf(operation.op);
  if (op == "Div" && IsFloating(in.input(0).dtype)) op = "RealDiv";
  if (op == "Mod") op = operation.attr<int64_t>("fmod") != 0 ? "TruncateMod" : "FloorMod";
  const Broadcasting operands(in);
  Value result = operands.values[0];
  for (int i = 1; i < in.num_inputs(); ++i) {
    if (in.Has(i)) result = in.Apply(op, {result, operands.values[i]});
  }
  return in.Yield(result, operands.is_nhwc);
}

template <int kInputs>
absl::Status ReadPredicate(Importer& in) {
  const Operation& operation = in.operation();
  if (operation.attr<int64_t>("detect_negative", 1) == 0 || operation.attr<int64_t>("detect_positive", 1) == 0)
    return Unsupported("it detects only one sign");
  Broadcasting operands(in);
  operands.values.resize(kInputs);
  const std::string op = TensorFlowNameOf(operation.op);
  const Value result = op.starts_with("Logical") ? in.Add(op, operands.values) : in.Apply(op, operands.values);
  return in.Yield({result, DType::kBool, operands.is_nhwc});
}

absl::Status ReadWhere(Importer& in) {
  Broadcasting operands(in);
  operands.values.resize(3);
  const DType dtype = in.input(1).dtype;
  return in.Yield({in.Typed(dtype, "SelectV2", operands.values), dtype, operands.is_nhwc});
}

absl::Status ReadClip(Importer& in) {
  const Broadcasting operands(in);
  Value x = operands.values[0];
  // Where the bounds cross, ONNX gives the upper one and ClipByValue the lower.
  const Tensor *low = in.constant(1), *high = in.constant(2);
  if (low != nullptr && high != nullptr && low->size() == 1 && low->ToFloats() <= high->ToFloats())
    return in.Yield(in.Apply("ClipByValue", {x, operands.values[1], operands.values[2]}), operands.is_nhwc);
  if (in.Has(1)) x = in.Apply("Maximum", {x, operands.values[1]});
  if (in.Has(2)) x = in.Apply("Minimum", {x, operands.values[2]});
  return in.Yield(x, operands.is_nhwc);
}

absl::Status ReadLeakyRelu(Importer& in) {
  const Attrs attrs = {{"alpha", in.operation().attr<float>("alpha", 0.01f)}};
  return in.Yield(in.Apply("LeakyRelu", {in.AsHeld(0)}, attrs), in.input(0).is_nhwc);
}

absl::Status ReadPrelu(Importer& in) {
  const Broadcasting operands(in);
  const Value x = operands.values[0];
  const Value below = in.Apply("Mul", {in.Apply("Minimum", {x, NumberLike(in, 0)}), operands.values[1]});
  return in.Yield(in.Apply("AddV2", {in.Apply("Relu", {x}), below}), operands.is_nhwc);
}

absl::Status ReadHardSwish(Importer& in) {
  const Value x = in.AsHeld(0);
  const Value gate = in.Apply("Relu6", {in.Apply("AddV2", {x, NumberLike(in, 3)})});
  return in.Yield(in.Apply("Mul", {in.Apply("Mul", {x, gate}), NumberLike(in, 1.0 / 6)}), in.input(0).is_nhwc);
}

absl::Status ReadCast(Importer& in) {
  const auto to = in.operation().attr<DType>("to");
  return in.Yield(
      {in.Add("Cast", {in.AsHeld(0)}, {{"SrcT", in.input(0).dtype}, {"DstT", to}}), to, in.input(0).is_nhwc});
}

absl::Status ReadReduction(Importer& in) {
  Ints axes = in.operation().attr<Ints>("axes");
  if (in.Has(1)) {
    ASSIGN_OR_RETURN(axes, in.ConstantInts(1));
  }
  if (axes.empty()) return Unsupported("it names no axes");
  const bool keeps = in.operation().attr<int64_t>("keepdims", 1) != 0, is_nhwc = keeps && in.input(0).is_nhwc;
  for (int64_t& axis : axes) axis = is_nhwc ? in.HeldAxis(0, axis) : axis;
  const Value x = is_nhwc ? in.Nhwc(0) : in.Plain(0);
  return in.Yield(in.Apply(TensorFlowNameOf(in.operation().op), {x, in.Indices(axes)}, {{"keep_dims", keeps}}),
                  is_nhwc);
}

absl::Status ReadArgBest(Importer& in) {
  const Operation& operation = in.operation();
  if (operation.attr<int64_t>("select_last_index") != 0) return Unsupported("it selects the last index");
  const Value axis = in.Axis(operation.attr<int64_t>("axis"));
  Value best = in.Apply(operation.op, {in.Plain(0), axis}, {{"output_type", DType::kInt64}});
  if (operation.attr<int64_t>("keepdims", 1) != 0) best = in.Typed(DType::kInt64, "ExpandDims", {best, axis});
  return in.Yield({best, DType::kInt64});
}

absl::Status ReadCumSum(Importer& in) {
  const Attrs attrs = {{"exclusive", in.operation().attr<int64_t>("exclusive") != 0},
                       {"reverse", in.operation().attr<int64_t>("reverse") != 0}};
  return in.Yield(in.Apply("Cumsum", {in.Plain(0), in.Plain(1)}, attrs));
}

absl::Status RequireLastAxis(const Operation& operation) {
  return operation.attr<int64_t>("axis", -1) == -1 ? absl::OkStatus() : Unsupported("its axis is not -1");
}

absl::Status ReadSoftmax(Importer& in) {
  RETURN_IF_ERROR(RequireLastAxis(in.operation()));
  return in.Yield(in.Apply(in.operation().op, {in.Plain(0)}));
}

Value AsScalar(Importer& in, int index) {
  return in.Typed(in.input(index).dtype, "Reshape", {in.Plain(index), in.Indices({})});
}

Value AsInt64(Importer& in, Value indices) {
  return in.Add("Cast", {indices}, {{"SrcT", DType::kInt32}, {"DstT", DType::kInt64}});
}

absl::Status ReadTopK(Importer& in) {
  const Operation& operation = in.operation();
  RETURN_IF_ERROR(RequireLastAxis(operation));
  if (operation.attr<int64_t>("largest", 1) == 0) return Unsupported("it picks the smallest");
  const Value best = in.Apply("TopKV2", {in.Plain(0), in.Int32(AsScalar(in, 1), in.input(1).dtype)});
  if (operation.outputs.size() > 1) in.Define(operation.outputs[1], {AsInt64(in, best.node->output(1)), DType::kInt64});
  return in.Yield(best);
}

// For one image and one class, whose numbers in each row of the result are thus zero.
absl::Status ReadSuppression(Importer& in) {
  if (in.operation().attr<int64_t>("center_point_box") != 0) return Unsupported("its boxes are given by their centers");
  const Value boxes = in.Apply("Squeeze", {in.Plain(0)}, {{"squeeze_dims", Ints{0}}});
  const Value scores = in.Apply("Squeeze", {in.Plain(1)}, {{"squeeze_dims", Ints{0, 1}}});
  std::vector<Value> inputs = {boxes, scores, in.Int32(AsScalar(in, 2), in.input(2).dtype), AsScalar(in, 3)};
  if (in.Has(4)) inputs.push_back(AsScalar(in, 4));
  const Value picked = AsInt64(in, in.Apply(in.Has(4) ? "NonMaxSuppressionV3" : "NonMaxSuppressionV2", inputs));
  const Value zeros = in.Typed(DType::kInt64, "ZerosLike", {picked});
  return in.Yield({in.Typed(DType::kInt64, "Pack", {zeros, zeros, picked}, {{"axis", int64_t{1}}, {"N", int64_t{3}}}),
                   DType::kInt64});
}

}  // namespace

std::vector<OpReading> MathReadings() {
  return {
      {"Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Elu Erf Exp Floor Identity Log Neg Reciprocal Relu Round "
       "Selu "
       "Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Tan Tanh",
       1, ReadFunction},
      {"Add Div Mod Mul Pow Sub", 2, ReadArithmetic},
      {"Max Min Sum", 1, ReadArithmetic},
      {"IsInf IsNaN Not", 1, ReadPredicate<1>},
      {"And Equal Greater GreaterOrEqual Less LessOrEqual Or", 2, ReadPredicate<2>},
      {"Where", 3, ReadWhere},
      {"Clip", 1, ReadClip},
      {"LeakyRelu", 1, ReadLeakyRelu},
      {"PRelu", 2, ReadPrelu},
      {"HardSwish", 1, ReadHardSwish},
      {"Cast", 1, ReadCast},
      {"ReduceL2 ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum", 1, ReadReduction},
      {"ArgMax ArgMin", 1, ReadArgBest},
      {"CumSum", 2, ReadCumSum},
      {"LogSoftmax Softmax", 1, ReadSoftmax},
      {"TopK", 2, ReadTopK},
      {"NonMaxSuppression", 4, ReadSuppression},
  };
}

}  // namespace quantize::onnx
