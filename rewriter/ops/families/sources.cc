#include <cmath>
#include <numbers>
#include <numeric>
#include <random>

#include "rewriter/ops/arithmetic.h"
#include "rewriter/ops/registry.h"

namespace quantize::ops {
namespace {

// Up to this version of the graph format, an empty shape on a Placeholder means an unknown one.
constexpr int kLastProducerWithoutScalarPlaceholders = 21;

absl::Status Const(Call& call) {
  const Tensor* value = call.node().find_attr<Tensor>("value");
  if (value == nullptr && call.node().attrs().contains("value")) {
    if (call.evaluating())
      return Unsupported("a constant of type %s cannot be evaluated", ToString(call.type_attr("dtype")));
    return call.Declare({call.type_attr("dtype")});
  }
  REQUIRE(value != nullptr, "it has no value");
  return call.Yield(TypeOf(*value), [&] { return *value; });
}

absl::Status Placeholder(Call& call) {
  const auto shape = call.attr<Shape>("shape");
  const bool unknown = shape.rank() == 0 && call.producer() <= kLastProducerWithoutScalarPlaceholders;
  return call.Declare({call.type_attr("dtype"), unknown ? Shape() : shape});
}

absl::Status PlaceholderWithDefault(Call& call) {
  if (call.evaluating()) return call.Forward(0);
  return call.Declare({call.type_attr("dtype", call.dtype(0)), call.attr<Shape>("shape")});
}

// A function's argument has no other record of its shape.
absl::Status Arg(Call& call) {
  const auto shapes = call.attr<std::vector<Shape>>("_output_shapes");
  return call.Declare({call.type_attr("T"), shapes.size() == 1 ? shapes[0] : Shape()});
}

absl::Status Fill(Call& call) {
  ASSIGN_OR_RETURN(const Shape shape, call.AsShape(0));
  return call.Yield(call.dtype(1), shape, [&] { return BroadcastTo(call.input(1).Reshaped({}), shape.dims()); });
}

absl::Status Empty(Call& call) {
  ASSIGN_OR_RETURN(const Shape shape, call.AsShape(0));
  return call.Yield(call.type_attr("dtype"), shape, [&] { return Tensor(DType::kBool, shape.dims()); });
}

template <bool kValue>
absl::Status FilledLike(Call& call) {
  return call.Yield(call.dtype(0), call.shape(0),
                    [&] { return BroadcastTo(Tensor::Scalar(kValue), call.input(0).dims()); });
}

absl::StatusOr<int64_t> RangeLength(const Call& call) {
  const std::optional<Tensor> start = call.known(0), limit = call.known(1), delta = call.known(2);
  if (!start || !limit || !delta) return kUnknownDim;
  const Tensor distance = Subtract(*limit, *start);
  const double step = As<double>(*delta).data<double>()[0];
  double steps = As<double>(distance).data<double>()[0] / step;
  if (distance.dtype() == DType::kFloat) steps = static_cast<float>(steps);
  REQUIRE(step != 0 && steps >= 0 && steps < 0x1p62, "steps of %g do not lead from its start to its limit", step);
  return static_cast<int64_t>(std::ceil(steps));
}

Tensor Iota(int64_t count, DType dtype) {
  Tensor indices = Tensor::Uninitialized(DType::kInt64, {count});
  std::iota(indices.mutable_data<int64_t>(), indices.mutable_data<int64_t>() + count, int64_t{0});
  return IsFloating(dtype) ? indices.CastTo(dtype == DType::kDouble ? dtype : DType::kFloat) : indices;
}

absl::Status Sequence(Call& call) {
  ASSIGN_OR_RETURN(const int64_t length, RangeLength(call));
  const DType dtype = call.dtype(0) == DType::kUnknown ? call.type_attr("Tidx", DType::kInt32) : call.dtype(0);
  return call.Yield(dtype, {length}, [&] { return Add(Multiply(Iota(length, dtype), call.input(2)), call.input(0)); });
}

absl::Status LinSpace(Call& call) {
  const std::optional<int64_t> count = call.integer(2);
  REQUIRE(count.value_or(1) > 0, "it must have at least one step");
  return call.Yield(call.dtype(0), {count.value_or(kUnknownDim)}, [&] {
    const double intervals = std::max(static_cast<double>(*count) - 1, 1.0);
    const Tensor fractions = Map<double>(Iota(*count, DType::kDouble), [=](double i) { return i / intervals; });
    return Add(Multiply(fractions, Subtract(call.input(1), call.input(0))), call.input(0));
  });
}

// The standard fixes this engine's numbers but not those of its distributions, so they are spelled out here.
double Uniform(std::mt19937& engine) { return static_cast<double>(engine() >> 8) * 0x1p-24; }

double Normal(std::mt19937& engine) {
  const double radius = std::sqrt(-2 * std::log(1 - Uniform(engine)));
  return radius * std::cos(2 * std::numbers::pi * Uniform(engine));
}

double TruncatedNormal(std::mt19937& engine) {
  for (;;) {
    if (const double value = Normal(engine); std::abs(value) < 2) return value;
  }
}

// Seeded by the node's name: the distribution is TensorFlow's, the numbers are not, and every run draws the same.
template <double (*kDraw)(std::mt19937&)>
absl::Status Random(Call& call) {
  ASSIGN_OR_RETURN(const Shape shape, call.AsShape(0));
  return call.Yield(call.type_attr("dtype", DType::kFloat), shape, [&] {
    const std::vector<uint8_t> name(call.node().name().begin(), call.node().name().end());
    std::seed_seq seed(name.begin(), name.end());
    std::mt19937 engine(seed);
    Tensor out = Tensor::Uninitialized(DType::kFloat, shape.dims());
    for (float& value : out.mutable_floats()) value = static_cast<float>(kDraw(engine));
    return out;
  });
}

absl::Status RandomUniformInt(Call& call) {
  ASSIGN_OR_RETURN(const Shape shape, call.AsShape(0));
  return call.Declare({call.type_attr("Tout", call.dtype(1)), shape});
}

absl::Status KeyAndCounter(Call& call) {
  RETURN_IF_ERROR(call.Yield(DType::kUint64, {1}, [] { return Tensor(DType::kUint64, {1}); }));
  return call.Yield(DType::kUint64, {2}, [] { return Tensor(DType::kUint64, {2}); });
}

}  // namespace

OpTable SourceOps() {
  using enum QuantRole;
  return {
      {"Const HostConst", "", Const},
      {"Placeholder PlaceholderV2", "", Placeholder, kFloat, kStateful | kTypesOnly},
      {"PlaceholderWithDefault", "any", PlaceholderWithDefault, kFloat, kStateful},
      {"_Arg", "", Arg, kFloat, kStateful | kTypesOnly},
      {"Fill", "index T:0", Fill, kFloat, kCopies},
      {"Empty", "index:1", Empty, kFloat, kStateful},
      {"ZerosLike", "number", FilledLike<false>, kShapeOnly},
      {"OnesLike", "number", FilledLike<true>, kShapeOnly},
      {"Range", "number:0 number:0 number:0", Sequence},
      {"LinSpace", "real:0 real:0 index:0", LinSpace},
      {"RandomUniform StatelessRandomUniform StatelessRandomUniformV2", "index any...", Random<Uniform>, kFloat,
       kStateful},
      {"RandomStandardNormal StatelessRandomNormal StatelessRandomNormalV2", "index any...", Random<Normal>, kFloat,
       kStateful},
      {"TruncatedNormal StatelessTruncatedNormal StatelessTruncatedNormalV2", "index any...", Random<TruncatedNormal>,
       kFloat, kStateful},
      {"StatelessRandomGetKeyCounter", "index:1", KeyAndCounter, kFloat, kStateful},
      {"RandomUniformInt", "index index index", RandomUniformInt, kFloat, kStateful | kTypesOnly},
  };
}

}  // namespace quantize::ops
