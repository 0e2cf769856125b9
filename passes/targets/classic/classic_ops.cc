#include "passes/targets/classic/classic_ops.h"

#include <algorithm>
#include <cmath>

#include "passes/lower/codes.h"

namespace quantize::classic {
namespace {

// The op that clamps codes on the way to `to`; empty if none is needed.
absl::StatusOr<std::string> ClampOp(const Destination& to) {
  const auto effect = [&](Range clamp, const Grid& grid) {
    return Range{static_cast<float>(NearestCode(clamp.min, grid)), static_cast<float>(NearestCode(clamp.max, grid))};
  };
  const std::pair<const char*, Range> choices[] = {
      {"", Range::Unbounded()}, {"QuantizedRelu", {0, Range::Unbounded().max}}, {"QuantizedRelu6", {0, 6}}};
  for (const auto& [op, clamp] : choices) {
    if (to.grid ? effect(clamp, ExactGrid(*to.grid)) == effect(to.clamp, *to.grid) : clamp == to.clamp) return op;
  }
  return Unsupported("no classic op clamps as it does");
}

absl::StatusOr<Bytes> Clamp(Patch& patch, const Bytes& bytes, const Destination& to) {
  ASSIGN_OR_RETURN(const std::string op, ClampOp(to));
  if (op.empty()) return bytes;
  return KeepingRange(patch, op, bytes, {{"Tinput", DType::kQuint8}, {"out_type", DType::kQuint8}});
}

double Magnitude(const Bytes& bytes) {
  return bytes.grid ? std::max(-bytes.grid->low(), bytes.grid->high()) : INFINITY;
}

Sums Combine(Patch& patch, absl::string_view op, const Bytes& a, const Bytes& b, double reach) {
  const Attrs types = {{"T1", DType::kQuint8}, {"T2", DType::kQuint8}, {"Toutput", DType::kQint32}};
  return {Ranged::OutputsOf(patch.Add(op, Operands(a, b), types)), reach};
}

// QuantizedAdd rounds the values of codes 0 and 1 to its own unit and extends the line through them.
double AddendError(const Grid& grid, double unit) {
  const double slope = std::round((grid.low() + grid.scale) / unit) - std::round(grid.low() / unit);
  return 255 * std::abs(slope * unit - grid.scale);
}

}  // namespace

absl::StatusOr<Bytes> Finish(Patch& patch, const Sums& sums, const Destination& to) {
  if (to.grid && Wraps(sums.reach, *to.grid)) return Unsupported("Requantize could wrap around");
  return Clamp(patch, Requantize(patch, sums, to.grid), to);
}

absl::StatusOr<Bytes> Finish(Patch& patch, const Bytes& bytes, const Destination& to) {
  if (!to.grid || bytes.grid == ExactGrid(*to.grid)) return Clamp(patch, bytes, to);
  // Requantize reads qint32 alone.
  return Finish(patch, Multiply(patch, bytes, Constant(patch, "one", {1}, {.scale = 1.0f / 128})), to);
}

absl::StatusOr<Bytes> Add(Patch& patch, const Bytes& a, const Bytes& b, const Destination& to) {
  if (a.grid && b.grid && to.grid) {
    const double unit = std::max(Magnitude(a), Magnitude(b)) / (1 << 17);
    if (AddendError(*a.grid, unit) + AddendError(*b.grid, unit) > to.grid->scale)
      return Unsupported("QuantizedAdd could be off by more than a step");
  }
  return Finish(patch, Combine(patch, "QuantizedAdd", a, b, Magnitude(a) + Magnitude(b)), to);
}

Sums Multiply(Patch& patch, const Bytes& a, const Bytes& b) {
  return Combine(patch, "QuantizedMul", a, b, Magnitude(a) * Magnitude(b));
}

absl::StatusOr<Bytes> Concatenate(Patch& patch, const Node& concat, std::span<const Bytes> parts,
                                  const Destination& to) {
  const Tensor* axis = concat.inputs().back().constant();
  const int rank = concat.output().shape().rank();
  if (axis == nullptr || rank <= 0) return Unsupported("QuantizedConcat needs to know its axis");
  std::vector<Value> inputs(1 + 3 * parts.size());
  inputs[0] = patch.Const("axis", Tensor::Scalar(static_cast<int32_t>((axis->ToInts()[0] + rank) % rank)));
  // The op takes the union of the ranges, so each part is brought onto the grid before.
  for (size_t i = 0; i < parts.size(); ++i) {
    ASSIGN_OR_RETURN(const Bytes part, Finish(patch, parts[i], to));
    inputs[1 + i] = part.value;
    inputs[1 + i + parts.size()] = part.min;
    inputs[1 + i + 2 * parts.size()] = part.max;
  }
  const Value joined =
      patch.Typed(DType::kQuint8, "QuantizedConcat", std::move(inputs), {{"N", static_cast<int64_t>(parts.size())}});
  return Bytes{Ranged::OutputsOf(joined), to.grid ? std::optional(ExactGrid(*to.grid)) : std::nullopt};
}

Bytes MaxPool(Patch& patch, const Node& pool, const Bytes& x) {
  Attrs attrs = {{"T", DType::kQuint8}};
  for (const char* name : {"ksize", "strides", "padding"}) attrs[name] = pool.attrs().at(name);
  return KeepingRange(patch, "QuantizedMaxPool", x, std::move(attrs));
}

std::optional<Bytes> Reshape(Patch& patch, const Node& node, const Bytes& x) {
  const auto to = [&](Value shape, DType dtype) {
    return KeepingRange(patch, "QuantizedReshape", x, {{"T", DType::kQuint8}, {"Tshape", dtype}}, {shape});
  };
  if (node.Is("Reshape")) return to(node.input(1), node.input(1).dtype());
  const Shape& shape = node.output().shape();
  if (!node.IsAnyOf({"Squeeze", "ExpandDims"}) || !shape.has_rank() ||
      std::count(shape.dims().begin(), shape.dims().end(), kUnknownDim) > 1) {
    return std::nullopt;
  }
  return to(patch.Indices("shape", shape.dims()), DType::kInt32);
}

}  // namespace quantize::classic
