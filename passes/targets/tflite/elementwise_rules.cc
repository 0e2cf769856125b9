#include <algorithm>
#include <limits>
#include <numeric>

#include "passes/targets/tflite/translation.h"
#include "rewriter/graph/matcher.h"
#include "rewriter/ops/ops.h"

namespace quantize::tflite {
namespace {

// A float tensor, for spelling out the functions that have no operator.
class Term {
 public:
  Term(Translation& out, TensorId id) : out_(&out), id_(id) {}

  TensorId id() const { return id_; }
  Term Of(float number) const { return {*out_, out_->Scalar(number)}; }
  Term Then(Op op) const { return {*out_, out_->Compute(op, {id_})}; }
  Term Then(Op op, const Term& other) const { return {*out_, out_->Compute(op, {id_, other.id_})}; }
  Term Then(Op op, float number) const { return Then(op, Of(number)); }
  Term Test(Op op, const Term& other) const {
    return {*out_, out_->Apply(op, {id_, other.id_}, {DType::kBool, out_->spec(id_).extent})};
  }

 private:
  Translation* out_;
  TensorId id_;
};

Term Inverse(const Term& x) { return x.Of(1).Then(Op::DIV, x); }
Term OnePlus(const Term& x) { return x.Then(Op::ADD, 1); }

// tanh of an odd polynomial, fitted by least squares: within 4e-6.
Term Erf(const Term& x) {
  const Term near = x.Then(Op::MINIMUM, 4).Then(Op::MAXIMUM, -4);
  const Term square = near.Then(Op::SQUARE);
  Term sum = x.Of(3.27804972e-5f);
  for (const float factor : {-4.19502878e-4f, -4.86401103e-4f, 0.102924984f, 1.12835954f}) {
    sum = square.Then(Op::MUL, sum).Then(Op::ADD, factor);
  }
  return sum.Then(Op::MUL, near).Then(Op::TANH);
}

Term Erfc(const Term& x) { return x.Of(1).Then(Op::SUB, Erf(x)); }
Term Log1p(const Term& x) { return OnePlus(x).Then(Op::LOG); }
Term Expm1(const Term& x) { return x.Then(Op::EXP).Then(Op::SUB, 1); }
Term Softsign(const Term& x) { return x.Then(Op::DIV, OnePlus(x.Then(Op::ABS))); }
Term Atan(const Term& x) { return x.Then(Op::ATAN2, OnePlus(x.Then(Op::ZEROS_LIKE))); }
Term IsNan(const Term& x) { return x.Test(Op::NOT_EQUAL, x); }
Term IsInf(const Term& x) { return x.Then(Op::ABS).Test(Op::EQUAL, x.Of(std::numeric_limits<float>::infinity())); }
Term IsFinite(const Term& x) { return x.Then(Op::ABS).Test(Op::LESS, x.Of(std::numeric_limits<float>::infinity())); }

Term OtherLeg(const Term& x) { return x.Of(1).Then(Op::SUB, x.Then(Op::SQUARE)).Then(Op::SQRT); }
Term Asin(const Term& x) { return x.Then(Op::ATAN2, OtherLeg(x)); }
Term Acos(const Term& x) { return OtherLeg(x).Then(Op::ATAN2, x); }

Term Tan(const Term& x) {
  const Term sine = x.Then(Op::SIN);
  return sine.Then(Op::DIV, x.Then(Op::COS));
}

// In this form it cannot overflow.
Term Softplus(const Term& x) {
  const Term excess = Log1p(x.Then(Op::ABS).Then(Op::NEG).Then(Op::EXP));
  return x.Then(Op::RELU).Then(Op::ADD, excess);
}

Term Selu(const Term& x) {
  const Term below = Expm1(x.Then(Op::MINIMUM, 0)).Then(Op::MUL, 1.67326324f);
  return x.Then(Op::RELU).Then(Op::ADD, below).Then(Op::MUL, 1.05070099f);
}

template <Op kCombine>
Term Hyperbolic(const Term& x) {
  const Term falling = x.Then(Op::NEG).Then(Op::EXP);
  return x.Then(Op::EXP).Then(kCombine, falling).Then(Op::MUL, 0.5f);
}

template <Term (*kFormula)(const Term&)>
absl::Status Formula(Translation& out, const Node& node, Op /*op*/) {
  return out.Set(node.output(), kFormula({out, out.Real(node.input(0))}).id());
}

absl::Status LeakyRelu(Translation& out, const Node& node, Op op) {
  return out.Emit(node, op, {out.Real(node.input(0))},
                  lite::CreateLeakyReluOptions(out.file(), node.attr<float>("alpha", 0.2f)));
}

absl::Status AddOrPrelu(Translation& out, const Node& node, Op op) {
  Value x, slopes;
  const Pattern below = m::Mul(m::Op({"Minimum"}, {m::Same(&x), m::ScalarNear(0)}), m::Const().Bind(&slopes));
  const bool is_prelu = m::Add(m::Op({"Relu"}, {m::Any(&x)}), below).Matches(node) && x.dtype() == DType::kFloat &&
                        x.shape().has_rank() && x.shape().rank() <= 4 && x.shape() == node.output().shape();
  return is_prelu ? out.Emit(node, Op::PRELU, {out.Real(x), out.Real(slopes)}) : Direct(out, node, op);
}

absl::Status AddBias(Translation& out, const Node& node, Op op) {
  if (node.attr<std::string>("data_format") == "NCHW") return Unsupported("its layout is not NHWC");
  return Direct(out, node, op);
}

absl::Status AddAll(Translation& out, const Node& node, Op op) {
  TensorId sum = out.Real(node.input(0));
  for (int i = 1; i < node.num_inputs(); ++i) sum = out.Compute(op, {sum, out.Real(node.input(i))});
  return out.Set(node.output(), sum);
}

absl::Status ClipByValue(Translation& out, const Node& node, Op op) {
  const TensorId capped = out.Compute(Op::MINIMUM, {out.Real(node.input(0)), out.Real(node.input(2))});
  return out.Emit(node, op, {capped, out.Real(node.input(1))});
}

// DivNoNan and MulNoNan.
absl::Status ZeroWhereSecondIs(Translation& out, const Node& node, Op op) {
  const Term second(out, out.Real(node.input(1)));
  const TensorId result =
      out.Apply(op, {out.Real(node.input(0)), second.id()}, out.Like(node.output()), out.ArithmeticOptions(op));
  return out.Emit(node, Op::SELECT_V2, {second.Test(Op::EQUAL, second.Of(0)).id(), out.Scalar(0), result});
}

absl::Status Convert(Translation& out, const Node& node, Op /*op*/) {
  return out.Set(node.output(), out.Cast(out.Real(node.input(0)), node.output().dtype()));
}

absl::Status OnesLike(Translation& out, const Node& node, Op op) {
  const TensorId one = out.Constant(Tensor::Scalar(1).CastTo(node.output().dtype()));
  return out.Set(node.output(), out.Compute(op, {out.Compute(Op::ZEROS_LIKE, {out.Real(node.input(0))}), one}));
}

// Keras spells its layer norm as a BatchNorm in training mode.
absl::Status BatchNorm(Translation& out, const Node& node, Op /*op*/) {
  for (int port = 1; port < std::ssize(node.output_types()); ++port) {
    if (!node.output(port).readers().empty() || node.output(port).is_graph_output())
      return Unsupported("its statistics are read");
  }
  const Term x(out, out.Real(node.input(0)));
  const Extent extent = out.Like(node.output()).extent;
  const int rank = extent.shape.rank();
  const int axis = node.attr<std::string>("data_format").starts_with("NC") ? 1 : rank - 1;
  Dims channels(rank, 1), initial(rank, 1);
  channels[axis] = extent.shape.dim(axis);
  initial[axis] = extent.initial[axis];
  Ints other_axes(rank);
  std::iota(other_axes.begin(), other_axes.end(), 0);
  other_axes.erase(other_axes.begin() + axis);

  const auto input = [&](int index) {
    return Term(out, out.Reshape(out.Real(node.input(index)), {channels, initial}));
  };
  const auto mean_of = [&](const Term& values) {
    return Term(out, out.Apply(Op::MEAN, {values.id(), out.Indices(other_axes)}, {DType::kFloat, {channels, initial}},
                               lite::CreateReducerOptions(out.file(), true)));
  };
  const bool uses_batch = node.attr<bool>("is_training", true);
  const Term centered = x.Then(Op::SUB, uses_batch ? mean_of(x) : input(3));
  const Term variance = uses_batch ? mean_of(centered.Then(Op::SQUARE)) : input(4);
  const Term scale = input(1), offset = input(2);
  const Term factor = variance.Then(Op::ADD, node.attr<float>("epsilon", 1e-4f)).Then(Op::RSQRT).Then(Op::MUL, scale);
  return out.Set(node.output(), centered.Then(Op::MUL, factor).Then(Op::ADD, offset).id());
}

// For a grid that int8 codes cannot hold: one for each channel, one of more bits, or that of a float layer's weights.
absl::Status RoundInFloat(Translation& out, const Node& node, Op /*op*/) {
  ASSIGN_OR_RETURN(const std::vector<Grid> grids, GridsOf(node));
  if (node.input(0).constant() != nullptr) {
    std::vector<Tensor> inputs;
    for (const Value input : node.inputs()) inputs.push_back(*input.constant());
    ASSIGN_OR_RETURN(const std::vector<Tensor> rounded, Evaluate(node, inputs));
    return out.Set(node.output(), out.Constant(rounded[0]));
  }
  const auto vector = [&](float (*part)(const Grid&)) {
    Tensor parts(DType::kFloat, grids.size() > 1 ? Dims{std::ssize(grids)} : Dims{});
    std::transform(grids.begin(), grids.end(), parts.mutable_data<float>(), part);
    return Term(out, out.Constant(parts));
  };
  const Term low = vector([](const Grid& grid) { return grid.low(); });
  const Term high = vector([](const Grid& grid) { return grid.high(); });
  const Term step = vector([](const Grid& grid) { return grid.scale > 0 ? grid.scale : 1; });
  const Term clamped = Term(out, out.Real(node.input(0))).Then(Op::MINIMUM, high).Then(Op::MAXIMUM, low);
  return out.Set(node.output(),
                 clamped.Then(Op::DIV, step).Then(Op::ADD, 0.5f).Then(Op::FLOOR).Then(Op::MUL, step).id());
}

absl::Status SameShapes(Translation& out, const Node& node, Op op) {
  if (node.input(0).shape() != node.input(1).shape()) return Unsupported("it broadcasts");
  return Direct(out, node, op);
}

}  // namespace

std::vector<OpRule> ElementwiseRules() {
  using enum lite::BuiltinOperator;
  return {
      {"Relu", Direct, RELU, kFloat},
      {"Relu6", Direct, RELU6, kFloat},
      {"LeakyRelu", LeakyRelu, LEAKY_RELU, kFloat},
      {"Elu", Direct, ELU, kFloat},
      {"Sigmoid", Direct, LOGISTIC, kFloat},
      {"Tanh", Direct, TANH, kFloat},
      {"Abs", Direct, ABS, kFloat | kInt32},
      {"Neg", Direct, NEG, kNumbers},
      {"Sign", Direct, SIGN, kFloat | kInt32},
      {"Square", Direct, SQUARE, kFloat},
      {"Sqrt", Direct, SQRT, kFloat},
      {"Rsqrt", Direct, RSQRT, kFloat},
      {"Exp", Direct, EXP, kFloat},
      {"Log", Direct, LOG, kFloat},
      {"Sin", Direct, SIN, kFloat},
      {"Cos", Direct, COS, kFloat},
      {"Floor", Direct, FLOOR, kFloat},
      {"Ceil", Direct, CEIL, kFloat},
      {"Round Rint", Direct, ROUND, kFloat},
      {"LogicalNot", Direct, LOGICAL_NOT, kBool},
      {"ZerosLike", Direct, ZEROS_LIKE, kNumbers},
      {"OnesLike", OnesLike, ADD, kNumbers},
      {"Cast", Convert, CAST, kAny},
      {"Real", Direct, REAL, kOther},
      {"Imag", Direct, IMAG, kOther},
      {"ComplexAbs", Direct, COMPLEX_ABS, kOther},

      {"Reciprocal Inv", Formula<Inverse>, DIV, kFloat, 5},
      {"Erf", Formula<Erf>, TANH, kFloat},
      {"Erfc", Formula<Erfc>, TANH, kFloat},
      {"Log1p", Formula<Log1p>, LOG, kFloat},
      {"Expm1", Formula<Expm1>, EXP, kFloat},
      {"Softplus", Formula<Softplus>, LOG, kFloat},
      {"Softsign", Formula<Softsign>, DIV, kFloat},
      {"Selu", Formula<Selu>, EXP, kFloat},
      {"Tan", Formula<Tan>, DIV, kFloat},
      {"Atan", Formula<Atan>, ATAN2, kFloat},
      {"Asin", Formula<Asin>, ATAN2, kFloat},
      {"Acos", Formula<Acos>, ATAN2, kFloat},
      {"Sinh", Formula<Hyperbolic<SUB>>, EXP, kFloat},
      {"Cosh", Formula<Hyperbolic<ADD>>, EXP, kFloat},
      {"IsNan", Formula<IsNan>, NOT_EQUAL, kFloat},
      {"IsInf", Formula<IsInf>, EQUAL, kFloat, 4},
      {"IsFinite", Formula<IsFinite>, LESS, kFloat, 4},
      {"FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel", RoundInFloat, FLOOR, kFloat,
       5},
      {"FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3", BatchNorm, MUL, kFloat},

      {"Add AddV2", AddOrPrelu, ADD, kNumbers, 6},
      {"BiasAdd BiasAddV1", AddBias, ADD, kNumbers, 6},
      {"AddN", AddAll, ADD, kNumbers},
      {"Sub", Direct, SUB, kNumbers, 6},
      {"Mul", Direct, MUL, kNumbers, 6},
      {"RealDiv Div", Direct, DIV, kFloat | kInt32, 5},
      {"TruncateDiv", Direct, DIV, kInt32, 5},
      {"DivNoNan", ZeroWhereSecondIs, DIV, kFloat, 4},
      {"MulNoNan", ZeroWhereSecondIs, MUL, kFloat, 4},
      {"FloorDiv", Direct, FLOOR_DIV, kFloat | kInt32, 4},
      {"FloorMod", Direct, FLOOR_MOD, kNumbers, 4},
      {"Pow", Direct, POW, kFloat | kInt32, 4},
      {"Atan2", SameShapes, ATAN2, kFloat},
      {"SquaredDifference", Direct, SQUARED_DIFFERENCE, kFloat | kInt32, 4},
      {"Maximum", Direct, MAXIMUM, kNumbers | kBytes, 5},
      {"Minimum", Direct, MINIMUM, kNumbers | kBytes, 5},
      {"ClipByValue", ClipByValue, MAXIMUM, kNumbers | kBytes, 5},
      {"Equal", Direct, EQUAL, kNumbers | kBool, 4},
      {"NotEqual", Direct, NOT_EQUAL, kNumbers | kBool, 4},
      {"Less", Direct, LESS, kNumbers, 4},
      {"LessEqual", Direct, LESS_EQUAL, kNumbers, 4},
      {"Greater", Direct, GREATER, kNumbers, 4},
      {"GreaterEqual", Direct, GREATER_EQUAL, kNumbers, 4},
      {"LogicalAnd", Direct, LOGICAL_AND, kBool, 4},
      {"LogicalOr", Direct, LOGICAL_OR, kBool, 4},
      {"Select", Direct, SELECT, kNumbers | kBool | kBytes},
      {"SelectV2", Direct, SELECT_V2, kNumbers | kBool | kBytes, 5},
  };
}

}  // namespace quantize::tflite
