// Ops that work on each element, and so take their operands in any order of axes.

#include <cmath>
#include <numbers>

#include "passes/targets/onnx/translation.h"
#include "rewriter/graph/matcher.h"
#include "rewriter/ops/strided.h"

namespace quantize::onnx {
namespace {

// One node's operands, all in one order, and shorthands for formulas on them.
class Formula {
 public:
  Formula(Translation& out, const Node& node)
      : out_(out), node_(node), order_(out.CommonOrder(node.inputs(), node.output().shape().rank())) {}

  const Node& node() const { return node_; }
  bool is_real() const { return IsFloating(node_.input(0).dtype()); }

  // Runtimes have few kernels for narrow integers, and none that selects bools.
  Name Operand(Value value, bool widens_bool = false) const {
    const bool broadcasts_as_is = value.shape().rank() == 0 || order_ == PlainOrder(static_cast<int>(order_.size()));
    const Name x = broadcasts_as_is ? AlongWholeRows(out_.Plain(value)) : out_.Get(value, order_).name;
    const bool widens = IsNarrow(value.dtype()) && (widens_bool || value.dtype() != DType::kBool);
    return widens ? out_.Cast(x, DType::kInt32) : x;
  }
  Name operator[](int index) const { return Operand(node_.input(index)); }
  Name operator()(absl::string_view op, Names inputs, Attrs attrs = {}) const {
    return out_.Add(op, std::move(inputs), std::move(attrs));
  }
  // Of the type in which input 0 computes.
  Name Number(double value) const {
    const DType dtype = node_.input(0).dtype();
    return out_.Scalar(value, IsNarrow(dtype) ? DType::kInt32 : dtype);
  }
  // Zero where an operand is.
  Name UnlessZero(int index, const Name& otherwise) const {
    return (*this)("Where", {(*this)("Equal", {(*this)[index], Number(0)}), Number(0), otherwise});
  }

  absl::Status Yield(const Name& result, bool widened_bool = false) const {
    const DType dtype = node_.output().dtype();
    const bool narrows = IsNarrow(dtype) && (widened_bool || dtype != DType::kBool);
    return out_.Set(node_.output(), {narrows ? out_.Cast(result, dtype) : result, order_});
  }

 private:
  static bool IsNarrow(DType dtype) { return !IsFloating(dtype) && SizeOf(dtype) < 4; }

  // ONNX Runtime spends ten times as long on broadcasting a vector of a few channels as on a row of pixels.
  Name AlongWholeRows(const Name& x) const {
    constexpr int64_t kFewChannels = 16, kLongestRow = 4096;
    const Tensor* vector = out_.FindConstant(x);
    const Shape& shape = node_.output().shape();
    const bool is_short =
        vector != nullptr && vector->rank() == 1 && vector->size() > 1 && vector->size() <= kFewChannels;
    if (!is_short || shape.rank() != 4 || shape.dim(2) < 2 || shape.dim(2) > kLongestRow) return x;
    return out_.Const(ops::BroadcastTo(*vector, {shape.dim(2), vector->size()}));
  }

  Translation& out_;
  const Node& node_;
  const Ints order_;
};

template <Name (*kFormula)(const Formula&)>
absl::Status ByFormula(Translation& out, const Node& node) {
  const Formula f(out, node);
  return f.Yield(kFormula(f));
}

absl::string_view OnnxNameOf(const std::string& op) {
  constexpr std::pair<absl::string_view, absl::string_view> kRenamed[] = {
      {"AddV2", "Add"},      {"AddN", "Add"},       {"BiasAdd", "Add"},           {"BiasAddV1", "Add"},
      {"RealDiv", "Div"},    {"Maximum", "Max"},    {"Minimum", "Min"},           {"Inv", "Reciprocal"},
      {"Rint", "Round"},     {"IsNan", "IsNaN"},    {"LessEqual", "LessOrEqual"}, {"GreaterEqual", "GreaterOrEqual"},
      {"LogicalNot", "Not"}, {"LogicalAnd", "And"}, {"LogicalOr", "Or"}};
  for (const auto& [theirs, ours] : kRenamed) {
    if (op == theirs) return ours;
  }
  return op;
}

Name SameFunction(const Formula& f) { return f(OnnxNameOf(f.node().op()), {f[0]}); }

Name SameOperator(const Formula& f) {
  Name result = f[0];
  for (int i = 1; i < f.node().num_inputs(); ++i) result = f(OnnxNameOf(f.node().op()), {result, f[i]});
  return result;
}

Name Relu(const Formula& f) { return f.is_real() ? f("Relu", {f[0]}) : f("Max", {f[0], f.Number(0)}); }
Name Relu6(const Formula& f) { return f("Clip", {f[0], f.Number(0), f.Number(6)}); }
Name LeakyRelu(const Formula& f) { return f("LeakyRelu", {f[0]}, {{"alpha", f.node().attr<float>("alpha", 0.2f)}}); }
Name Square(const Formula& f) { return f("Mul", {f[0], f[0]}); }
Name Rsqrt(const Formula& f) { return f("Reciprocal", {f("Sqrt", {f[0]})}); }
Name Expm1(const Formula& f) { return f("Sub", {f("Exp", {f[0]}), f.Number(1)}); }
Name Log1p(const Formula& f) { return f("Log", {f("Add", {f[0], f.Number(1)})}); }
Name Erfc(const Formula& f) { return f("Sub", {f.Number(1), f("Erf", {f[0]})}); }
Name IsFinite(const Formula& f) { return f("Less", {f("Abs", {f[0]}), f.Number(INFINITY)}); }
Name NotEqual(const Formula& f) { return f("Not", {f("Equal", {f[0], f[1]})}); }
Name DivNoNan(const Formula& f) { return f.UnlessZero(1, f("Div", {f[0], f[1]})); }
Name MulNoNan(const Formula& f) { return f.UnlessZero(1, f("Mul", {f[0], f[1]})); }
Name Xlogy(const Formula& f) { return f.UnlessZero(0, f("Mul", {f[0], f("Log", {f[1]})})); }
Name TruncateMod(const Formula& f) { return f("Mod", {f[0], f[1]}, {{"fmod", int64_t{1}}}); }

Name SquaredDifference(const Formula& f) {
  const Name difference = f("Sub", {f[0], f[1]});
  return f("Mul", {difference, difference});
}

Name ClipByValue(const Formula& f) {
  const bool has_scalar_bounds = f.node().input(1).shape().rank() == 0 && f.node().input(2).shape().rank() == 0;
  return has_scalar_bounds ? f("Clip", {f[0], f[1], f[2]}) : f("Max", {f("Min", {f[0], f[2]}), f[1]});
}

// ONNX divides integers towards zero, and its Mod has the divisor's sign for integers only.
Name FloorDiv(const Formula& f) {
  return f.is_real() ? f("Floor", {f("Div", {f[0], f[1]})})
                     : f("Div", {f("Sub", {f[0], f("Mod", {f[0], f[1]})}), f[1]});
}
Name FloorMod(const Formula& f) {
  return f.is_real() ? f("Sub", {f[0], f("Mul", {FloorDiv(f), f[1]})}) : f("Mod", {f[0], f[1]});
}
Name TruncateDiv(const Formula& f) { return f("Div", {f.is_real() ? f("Sub", {f[0], TruncateMod(f)}) : f[0], f[1]}); }

Name Atan2(const Formula& f) {
  const Name y = f[0], x = f[1], zero = f.Number(0);
  const Name half_turn = f("Where", {f("Less", {y, zero}), f.Number(-std::numbers::pi), f.Number(std::numbers::pi)});
  return f("Add",
           {f.UnlessZero(0, f("Atan", {f("Div", {y, x})})), f("Where", {f("Less", {x, zero}), half_turn, zero})});
}

// Simplification spells PReLU as Relu(x) + Minimum(x, 0) * slopes.
absl::Status TranslateAdd(Translation& out, const Node& node) {
  Value x, slopes;
  const Pattern negative = m::Op({"Minimum"}, {m::Same(&x), m::ScalarNear(0)});
  const Pattern prelu = m::Add(m::Op({"Relu"}, {m::Any(&x)}), m::Mul(negative, m::Const().Bind(&slopes)));
  const Formula f(out, node);
  const bool is_prelu = prelu.Matches(node) && x.dtype() == DType::kFloat && x.shape() == node.output().shape();
  return f.Yield(is_prelu ? f("PRelu", {f.Operand(x), f.Operand(slopes)}) : SameOperator(f));
}

absl::Status TranslateBiasAdd(Translation& out, const Node& node) {
  if (node.attr<std::string>("data_format") == "NCHW") return Unsupported("its layout is not NHWC");
  return ByFormula<SameOperator>(out, node);
}

absl::Status TranslateSelect(Translation& out, const Node& node) {
  const Formula f(out, node);
  const int rank = node.output().shape().rank();
  if (node.Is("SelectV2") || node.input(0).shape().rank() != 1 || rank == 1) {
    return f.Yield(f("Where", {f[0], f.Operand(node.input(1), true), f.Operand(node.input(2), true)}), true);
  }
  // The older op takes a vector as a condition for each row.
  const Ints order = out.CommonOrder(node.inputs(), rank);
  Dims dims;
  for (const int64_t axis : order) dims.push_back(axis == 0 ? -1 : 1);
  const Name rows = out.Reshape(out.Plain(node.input(0)), dims);
  return f.Yield(f("Where", {rows, f.Operand(node.input(1), true), f.Operand(node.input(2), true)}), true);
}

absl::Status TranslateCast(Translation& out, const Node& node) {
  const Held x = out.Get(node.input(0));
  return out.Set(node.output(), {out.Cast(x.name, node.output().dtype()), x.order});
}

}  // namespace

std::vector<OpRule> ElementwiseRules() {
  using enum Takes;
  return {
      {"Elu Selu Sigmoid Softplus Softsign Tanh Exp Log Erf Sin Cos Tan Asin Acos Atan Sinh Cosh Asinh Acosh "
       "Atanh "
       "Floor Ceil Rint Round IsNan IsInf",
       kFloat, ByFormula<SameFunction>},
      {"Abs Neg Sign Sqrt Reciprocal Inv", kNumber, ByFormula<SameFunction>},
      {"LogicalNot", kAny, ByFormula<SameFunction>},
      {"Sub Mul RealDiv Div AddN Maximum Minimum Pow Less LessEqual Greater GreaterEqual", kNumber,
       ByFormula<SameOperator>},
      {"Equal LogicalAnd LogicalOr", kAny, ByFormula<SameOperator>},
      {"Add AddV2", kNumber, TranslateAdd},
      {"BiasAdd BiasAddV1", kNumber, TranslateBiasAdd},
      {"Relu", kNumber, ByFormula<Relu>},
      {"Relu6", kNumber, ByFormula<Relu6>},
      {"LeakyRelu", kFloat, ByFormula<LeakyRelu>},
      {"Square", kNumber, ByFormula<Square>},
      {"Rsqrt", kNumber, ByFormula<Rsqrt>},
      {"Expm1", kFloat, ByFormula<Expm1>},
      {"Log1p", kFloat, ByFormula<Log1p>},
      {"Erfc", kFloat, ByFormula<Erfc>},
      {"IsFinite", kFloat, ByFormula<IsFinite>},
      {"NotEqual", kAny, ByFormula<NotEqual>},
      {"DivNoNan", kFloat, ByFormula<DivNoNan>},
      {"MulNoNan", kFloat, ByFormula<MulNoNan>},
      {"Xlogy", kFloat, ByFormula<Xlogy>},
      {"Mod TruncateMod", kNumber, ByFormula<TruncateMod>},
      {"SquaredDifference", kNumber, ByFormula<SquaredDifference>},
      {"ClipByValue", kNumber, ByFormula<ClipByValue>},
      {"FloorDiv", kNumber, ByFormula<FloorDiv>},
      {"FloorMod", kNumber, ByFormula<FloorMod>},
      {"TruncateDiv", kNumber, ByFormula<TruncateDiv>},
      {"Atan2", kFloat, ByFormula<Atan2>},
      {"Select SelectV2", kAny, TranslateSelect},
      {"Cast", kAny, TranslateCast},
  };
}

}  // namespace quantize::onnx
