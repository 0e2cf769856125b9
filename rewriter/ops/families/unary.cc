#include "rewriter/ops/arithmetic.h"
#include "rewriter/ops/registry.h"

namespace quantize::ops {
namespace {

absl::Status YieldLikeInput(Call& call, bool is_predicate, absl::FunctionRef<Result()> compute) {
  return call.Yield(is_predicate ? DType::kBool : call.dtype(0), call.shape(0), compute);
}

template <class F>
constexpr bool kIsPredicate = std::is_same_v<std::invoke_result_t<F, float>, bool>;

// The op that applies a function to each element of a real tensor.
template <class F>
OpFunction OnReals(F) {
  return [](Call& call) {
    return YieldLikeInput(call, kIsPredicate<F>, [&] {
      return call.dtype(0) == DType::kDouble ? Map<double>(call.input(0), F()) : Map<float>(call.input(0), F());
    });
  };
}

// The same for integers too.
template <class F>
OpFunction OnNumbers(F) {
  return [](Call& call) {
    return YieldLikeInput(call, kIsPredicate<F>, [&] {
      return InArithmeticType(call.dtype(0), [&](auto zero) { return Map<decltype(zero)>(call.input(0), F()); });
    });
  };
}

// Ties go to even. Adding and taking away 2^23 does that to a float, and vectorizes on every instruction set.
template <class T>
T RoundToEven(T x) {
  if constexpr (std::is_same_v<T, float>) {
    return std::abs(x) < 0x1p23f ? std::copysign(std::abs(x) + 0x1p23f - 0x1p23f, x) : x;
  } else {
    return std::is_integral_v<T> ? x : static_cast<T>(std::rint(x));
  }
}

template <class T>
T Selu(T x) {
  constexpr T kScale = 1.0507009873554805;
  constexpr T kAlpha = 1.6732632423543772;
  return kScale * (x < 0 ? kAlpha * std::expm1(x) : x);
}

template <class T>
T Softplus(T x) {
  return std::max<T>(x, 0) + std::log1p(std::exp(-std::abs(x)));
}

absl::Status LeakyRelu(Call& call) {
  const auto alpha = call.attr<float>("alpha", 0.2f);
  return YieldLikeInput(call, false,
                        [&] { return Map<float>(call.input(0), [=](float x) { return x > 0 ? x : x * alpha; }); });
}

absl::Status Cast(Call& call) {
  const DType dtype = call.type_attr("DstT");
  return call.Yield(dtype, call.shape(0), [&]() -> Result {
    if (call.attr<bool>("Truncate") && IsFloating(dtype) && SizeOf(dtype) < SizeOf(call.dtype(0))) {
      return Unsupported("a truncating cast cannot be evaluated");
    }
    return call.input(0);
  });
}

absl::Status Bitcast(Call& call) {
  const DType dtype = call.type_attr("type");
  const auto from = static_cast<int64_t>(SizeOf(call.dtype(0)));
  const auto to = static_cast<int64_t>(SizeOf(dtype));
  REQUIRE(to > 0 && dtype != DType::kBool && (from > 0 || call.dtype(0) == DType::kUnknown),
          "it cannot reinterpret %s as %s", ToString(call.dtype(0)), ToString(dtype));
  Shape shape = from == 0 ? Shape() : call.shape(0);
  if (from > to) shape = Concatenate(shape, {from / to});
  if (from < to && shape.has_rank()) {
    REQUIRE(shape.rank() > 0 && Compatible(shape.dim(-1), to / from), "its last axis must have size %d", to / from);
    shape = WithoutAxis(shape, -1);
  }
  return call.Yield(dtype, shape, [&] {
    return from == to ? call.input(0).Bitcast(dtype)
                      : Tensor::FromBytes(dtype, shape.dims(), call.input(0).data<char>());
  });
}

}  // namespace

OpTable UnaryOps() {
  using enum QuantRole;
  return {
      {"Relu", "number", OnNumbers([](auto x) { return std::max<decltype(x)>(x, 0); }), kElementwise},
      {"Relu6", "number", OnNumbers([](auto x) { return std::min<decltype(x)>(std::max<decltype(x)>(x, 0), 6); }),
       kElementwise},
      {"LeakyRelu", "real", LeakyRelu, kElementwise},
      {"Elu", "real", OnReals([](auto x) { return x < 0 ? std::expm1(x) : x; }), kElementwise},
      {"Selu", "real", OnReals([](auto x) { return Selu(x); }), kElementwise},
      {"Sigmoid", "real", OnReals([](auto x) { return Sigmoid(x); }), kElementwise},
      {"Softplus", "real", OnReals([](auto x) { return Softplus(x); }), kElementwise},
      {"Softsign", "real", OnReals([](auto x) { return x / (1 + std::abs(x)); }), kElementwise},
      {"Tanh", "real", OnReals([](auto x) { return std::tanh(x); }), kElementwise},
      {"Abs", "number", OnNumbers([](auto x) { return std::abs(x); }), kElementwise},
      {"Neg", "number", OnNumbers([](auto x) { return -x; }), kElementwise},
      {"Sign", "number", OnNumbers([](auto x) { return x > 0 ? 1 : (x < 0 ? -1 : x); }), kElementwise},
      {"Square", "number", OnNumbers([](auto x) { return x * x; }), kElementwise},
      {"Sqrt", "real", OnReals([](auto x) { return std::sqrt(x); }), kElementwise},
      {"Rsqrt", "real", OnReals([](auto x) { return 1 / std::sqrt(x); }), kElementwise},
      {"Reciprocal Inv", "real", OnReals([](auto x) { return 1 / x; }), kElementwise},
      {"Exp", "real", OnReals([](auto x) { return std::exp(x); }), kElementwise},
      {"Expm1", "real", OnReals([](auto x) { return std::expm1(x); }), kElementwise},
      {"Log", "real", OnReals([](auto x) { return std::log(x); }), kElementwise},
      {"Log1p", "real", OnReals([](auto x) { return std::log1p(x); }), kElementwise},
      {"Erf", "real", OnReals([](auto x) { return std::erf(x); }), kElementwise},
      {"Erfc", "real", OnReals([](auto x) { return std::erfc(x); }), kElementwise},
      {"Sin", "real", OnReals([](auto x) { return std::sin(x); }), kElementwise},
      {"Cos", "real", OnReals([](auto x) { return std::cos(x); }), kElementwise},
      {"Tan", "real", OnReals([](auto x) { return std::tan(x); }), kElementwise},
      {"Asin", "real", OnReals([](auto x) { return std::asin(x); }), kElementwise},
      {"Acos", "real", OnReals([](auto x) { return std::acos(x); }), kElementwise},
      {"Atan", "real", OnReals([](auto x) { return std::atan(x); }), kElementwise},
      {"Sinh", "real", OnReals([](auto x) { return std::sinh(x); }), kElementwise},
      {"Cosh", "real", OnReals([](auto x) { return std::cosh(x); }), kElementwise},
      {"Asinh", "real", OnReals([](auto x) { return std::asinh(x); }), kElementwise},
      {"Acosh", "real", OnReals([](auto x) { return std::acosh(x); }), kElementwise},
      {"Atanh", "real", OnReals([](auto x) { return std::atanh(x); }), kElementwise},
      {"Floor", "real", OnReals([](auto x) { return std::floor(x); }), kElementwise},
      {"Ceil", "real", OnReals([](auto x) { return std::ceil(x); }), kElementwise},
      {"Rint Round", "number", OnNumbers([](auto x) { return RoundToEven(x); }), kElementwise},
      {"IsNan", "real", OnReals([](auto x) { return std::isnan(x); }), kElementwise},
      {"IsInf", "real", OnReals([](auto x) { return std::isinf(x); }), kElementwise},
      {"IsFinite", "real", OnReals([](auto x) { return std::isfinite(x); }), kElementwise},
      {"LogicalNot", "bool", OnNumbers([](auto x) { return x == 0; }), kElementwise},
      {"Cast", "number", Cast, kElementwise},
      {"Bitcast", "T", Bitcast},
  };
}

}  // namespace quantize::ops
