#include <algorithm>
#include <functional>

#include "rewriter/ops/arithmetic.h"
#include "rewriter/ops/registry.h"
#include "rewriter/ops/sweep.h"

namespace quantize::ops {
namespace {

using BinaryFunction = Tensor (*)(const Tensor&, const Tensor&);

absl::Status YieldBroadcast(Call& call, DType dtype, BinaryFunction function) {
  ASSIGN_OR_RETURN(const Shape shape, Broadcast(call.shape(0), call.shape(1)));
  return call.Yield(dtype, shape, [&] { return function(call.input(0), call.input(1)); });
}

template <BinaryFunction kFunction>
absl::Status Binary(Call& call) {
  return YieldBroadcast(call, call.dtype(0), kFunction);
}

// The op that applies a function to each pair of elements.
template <class F>
OpFunction Pairwise(F) {
  return Binary<CombineNumbers<F>>;
}

template <class F>
OpFunction Predicate(F) {
  return [](Call& call) { return YieldBroadcast(call, DType::kBool, CombineNumbers<F>); };
}

template <class F>
OpFunction OnIntegers(F) {
  return [](Call& call) {
    return YieldBroadcast(call, call.dtype(0),
                          [](const Tensor& a, const Tensor& b) { return Combine<int64_t>(a, b, F()); });
  };
}

template <class F>
OpFunction Division(F) {
  return [](Call& call) {
    if (call.evaluating() && !IsFloating(call.dtype(1)) && call.input(0).size() > 0) {
      const Ints divisors = call.input(1).ToInts();
      REQUIRE(!std::ranges::contains(divisors, 0), "it divides an integer by zero");
    }
    return Binary<CombineNumbers<F>>(call);
  };
}

// The lowest integer divided by -1 would trap.
template <class T>
T Quotient(T a, T b) {
  return std::is_integral_v<T> && b == -1 ? -a : a / b;
}

template <class T>
T Remainder(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return b == -1 ? 0 : a % b;
  } else {
    return std::fmod(a, b);
  }
}

template <class T>
T FloorMod(T a, T b) {
  const T remainder = Remainder(a, b);
  return remainder != 0 && (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

template <class T>
T FloorDiv(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return Quotient(a, b) - (Remainder(a, b) == FloorMod(a, b) ? 0 : 1);
  } else {
    return std::floor(a / b);
  }
}

template <class T>
T TruncateDiv(T a, T b) {
  return std::is_integral_v<T> ? Quotient(a, b) : static_cast<T>(std::trunc(Quotient(a, b)));
}

template <class T>
T Power(T base, T exponent) {
  if constexpr (std::is_integral_v<T>) {
    T result = 1;
    for (; exponent > 0; exponent /= 2, base *= base) result *= exponent % 2 == 1 ? base : 1;
    return result;
  } else {
    return std::pow(base, exponent);
  }
}

Tensor Maximum(const Tensor& a, const Tensor& b) {
  const auto larger = [](auto x, auto y) { return Larger(x, y); };
  return CombineNumbers<decltype(larger)>(a, b);
}

Tensor Minimum(const Tensor& a, const Tensor& b) {
  const auto smaller = [](auto x, auto y) { return Smaller(x, y); };
  return CombineNumbers<decltype(smaller)>(a, b);
}

absl::Status ClipByValue(Call& call) {
  Shape shape = call.shape(0);
  for (const int bound : {1, 2}) {
    if (call.shape(bound).rank() > 0) RETURN_IF_ERROR(SameShape(shape, call.shape(bound)).status());
  }
  return call.Yield(call.dtype(0), shape,
                    [&] { return Maximum(Minimum(call.input(0), call.input(2)), call.input(1)); });
}

absl::Status AddN(Call& call) {
  Shape shape;
  for (int i = 0; i < call.num_inputs(); ++i) {
    ASSIGN_OR_RETURN(shape, SameShape(shape, call.shape(i)));
  }
  return call.Yield(call.dtype(0), shape, [&] {
    Tensor sum = call.input(0);
    for (int i = 1; i < call.num_inputs(); ++i) sum = Add(sum, call.input(i));
    return sum;
  });
}

absl::Status BiasAdd(Call& call) {
  ASSIGN_OR_RETURN(const Layout layout, ParseLayout(call.node()));
  const Shape& x = call.shape(0);
  const int axis = layout == Layout::kNchw ? 1 : -1;
  REQUIRE(!x.has_rank() || (x.rank() >= 2 && Compatible(x.dim(axis), call.dim(1, 0))),
          "the bias %s does not fit the channels of %s", ToString(call.shape(1)), ToString(x));
  return call.Yield(call.dtype(0), WithDim(x, axis, std::max(x.dim(axis), call.dim(1, 0))),
                    [&] { return Add(call.input(0), AlongChannels(call.input(1), layout, x.rank())); });
}

Tensor Choose(const Tensor& condition, const Tensor& if_true, const Tensor& if_false, const Dims& dims) {
  if (condition.size() == 1) return BroadcastTo(condition.data<bool>()[0] ? if_true : if_false, dims);
  const Tensor mask = BroadcastTo(condition, dims);
  const std::array<Tensor, 2> sources = {BroadcastTo(if_false, dims), BroadcastTo(if_true, dims)};
  Tensor out = Tensor::Uninitialized(if_true.dtype(), dims);
  const bool* chosen = mask.data<bool>();
  for (int64_t first = 0, last = 0; first < out.size(); first = last) {
    last = std::find(chosen + first, chosen + out.size(), !chosen[first]) - chosen;
    CopyElements(sources[chosen[first] ? 1 : 0], first, out, first, last - first);
  }
  return out;
}

// The condition is a scalar, a vector that picks rows, or has the shape of the values.
absl::Status Select(Call& call) {
  ASSIGN_OR_RETURN(const Shape shape, SameShape(call.shape(1), call.shape(2)));
  const Shape& condition = call.shape(0);
  const bool picks_rows = condition.rank() == 1 && shape.rank() != 0 && Compatible(condition.dim(0), shape.dim(0));
  REQUIRE(condition.rank() == 0 || picks_rows || Unify(condition, shape), "the condition %s does not fit %s",
          ToString(condition), ToString(shape));
  return call.Yield(call.dtype(1), shape, [&] {
    Dims aligned = condition.dims();
    aligned.resize(shape.rank(), 1);
    return Choose(call.input(0).Reshaped(aligned), call.input(1), call.input(2), shape.dims());
  });
}

absl::Status SelectV2(Call& call) {
  ASSIGN_OR_RETURN(Shape shape, Broadcast(call.shape(1), call.shape(2)));
  ASSIGN_OR_RETURN(shape, Broadcast(call.shape(0), shape));
  return call.Yield(call.dtype(1), shape,
                    [&] { return Choose(call.input(0), call.input(1), call.input(2), shape.dims()); });
}

}  // namespace

OpTable BinaryOps() {
  using enum QuantRole;
  constexpr const char* kNumbers = "number number";
  return {
      {"Add AddV2", kNumbers, Binary<Add>, kElementwise},
      {"Sub", kNumbers, Binary<Subtract>, kElementwise},
      {"Mul", kNumbers, Binary<Multiply>, kElementwise},
      {"BiasAdd BiasAddV1", "number number:1", BiasAdd, kElementwise},
      {"AddN", "number number...", AddN, kElementwise},
      {"Maximum", kNumbers, Binary<Maximum>, kElementwise},
      {"Minimum", kNumbers, Binary<Minimum>, kElementwise},
      {"ClipByValue", "number number number", ClipByValue, kElementwise},
      {"SquaredDifference", kNumbers, Pairwise([](auto a, auto b) { return (a - b) * (a - b); }), kElementwise},
      {"Pow", kNumbers, Pairwise([](auto a, auto b) { return Power(a, b); }), kElementwise},
      {"RealDiv Div", kNumbers, Division([](auto a, auto b) { return Quotient(a, b); }), kElementwise},
      {"TruncateDiv", kNumbers, Division([](auto a, auto b) { return TruncateDiv(a, b); }), kElementwise},
      {"FloorDiv", kNumbers, Division([](auto a, auto b) { return FloorDiv(a, b); }), kElementwise},
      {"Mod TruncateMod", kNumbers, Division([](auto a, auto b) { return Remainder(a, b); }), kElementwise},
      {"FloorMod", kNumbers, Division([](auto a, auto b) { return FloorMod(a, b); }), kElementwise},
      {"DivNoNan", "real real", Pairwise([](auto a, auto b) { return b == 0 ? 0 : a / b; }), kElementwise},
      {"MulNoNan", "real real", Pairwise([](auto a, auto b) { return b == 0 ? 0 : a * b; }), kElementwise},
      {"Xlogy", "real real", Pairwise([](auto a, auto b) { return a == 0 ? 0 : a * std::log(b); }), kElementwise},
      {"Atan2", "real real", Pairwise([](auto a, auto b) { return std::atan2(a, b); }), kElementwise},
      {"Equal", kNumbers, Predicate(std::equal_to<>()), kElementwise},
      {"NotEqual", kNumbers, Predicate(std::not_equal_to<>()), kElementwise},
      {"Less", kNumbers, Predicate(std::less<>()), kElementwise},
      {"LessEqual", kNumbers, Predicate(std::less_equal<>()), kElementwise},
      {"Greater", kNumbers, Predicate(std::greater<>()), kElementwise},
      {"GreaterEqual", kNumbers, Predicate(std::greater_equal<>()), kElementwise},
      {"LogicalAnd", "bool bool", Predicate(std::logical_and<>()), kElementwise},
      {"LogicalOr", "bool bool", Predicate(std::logical_or<>()), kElementwise},
      {"BitwiseAnd", "index index", OnIntegers(std::bit_and<>()), kElementwise},
      {"BitwiseOr", "index index", OnIntegers(std::bit_or<>()), kElementwise},
      {"BitwiseXor", "index index", OnIntegers(std::bit_xor<>()), kElementwise},
      {"Select", "bool T T", Select},
      {"SelectV2", "bool T T", SelectV2, kElementwise},
  };
}

}  // namespace quantize::ops
