#include "rewriter/ops/codes.h"
#include "rewriter/ops/registry.h"
#include "rewriter/ops/shapes.h"
#include "rewriter/ops/strided.h"

namespace quantize::ops {
namespace {

// An integer output that inference knows as far as `values` are not negative.
absl::Status YieldSizes(Call& call, DType dtype, const Shape& shape, const Ints& values) {
  REQUIRE(dtype == DType::kUnknown || IsInteger(dtype), "sizes cannot be %s", ToString(dtype));
  TensorType type{dtype, shape};
  for (const int64_t value : values) type.elements.push_back(value < 0 ? std::nullopt : std::optional(value));
  return call.Yield(std::move(type), [&] { return Tensor::Vector(values); });
}

absl::Status ShapeOf(Call& call) {
  for (int i = 0; i < call.num_inputs(); ++i) {
    const Shape& x = call.shape(i);
    RETURN_IF_ERROR(YieldSizes(call, call.type_attr("out_type", DType::kInt32), {x.rank()}, x.dims()));
  }
  return absl::OkStatus();
}

absl::Status Size(Call& call) {
  return YieldSizes(call, call.type_attr("out_type", DType::kInt32), Shape::Scalar(), {call.shape(0).num_elements()});
}

absl::Status Rank(Call& call) { return YieldSizes(call, DType::kInt32, Shape::Scalar(), {call.shape(0).rank()}); }

absl::Status YieldReshaped(Call& call, const Shape& shape) {
  return call.Yield(call.dtype(0), shape, [&] { return call.input(0); });
}

absl::Status Reshape(Call& call) {
  const std::optional<PartialInts> target = call.partial_ints(1);
  if (!target) return YieldReshaped(call, Shape());
  Dims dims;
  int64_t stated = 1;
  for (const std::optional<int64_t>& size : *target) {
    dims.push_back(size.value_or(kUnknownDim));
    REQUIRE(dims.back() >= kUnknownDim, "its target holds the size %d", dims.back());
    if (dims.back() != kUnknownDim) stated = Times(stated, dims.back());
  }
  REQUIRE(std::count(target->begin(), target->end(), -1) <= 1, "its target %s has several free sizes", ToString(dims));
  const auto open = std::count(dims.begin(), dims.end(), kUnknownDim);
  int64_t count = call.shape(0).num_elements();
  if (open == 1 && stated == 0 && call.evaluating() && count == 0) {
    // TensorFlow leaves the empty axes out on both sides.
    count = stated = 1;
    for (const int64_t size : call.shape(0).dims()) count = Times(count, std::max<int64_t>(size, 1));
    for (const int64_t size : dims) stated = Times(stated, std::max<int64_t>(size, 1));
  }
  REQUIRE(count < 0 || (open == 0 || stated == 0 ? count == stated : count % stated == 0), "it cannot reshape %s to %s",
          ToString(call.shape(0)), ToString(dims));
  if (count >= 0 && open == 1 && stated > 0) *std::find(dims.begin(), dims.end(), kUnknownDim) = count / stated;
  return YieldReshaped(call, dims);
}

absl::Status QuantizedReshape(Call& call) {
  RETURN_IF_ERROR(Reshape(call));
  return ForwardRange(call, 2);
}

absl::Status ExpandDims(Call& call) {
  const Shape& x = call.shape(0);
  REQUIRE(Compatible(call.shape(1).num_elements(), 1), "it takes one axis");
  if (!x.has_rank() || !call.integer(1)) return YieldReshaped(call, RankOnly(Concatenate(x, {1})));
  ASSIGN_OR_RETURN(const int axis, ResolveAxis(*call.integer(1), x.rank() + 1));
  Dims dims = x.dims();
  dims.insert(dims.begin() + axis, 1);
  return YieldReshaped(call, dims);
}

absl::Status Squeeze(Call& call) {
  const Shape& x = call.shape(0);
  const auto axes = call.attr<Ints>("squeeze_dims");
  if (!x.has_rank() || (axes.empty() && !x.is_static())) return YieldReshaped(call, Shape());
  ASSIGN_OR_RETURN(const std::vector<bool> listed, AxisMask(axes, x.rank()));
  Dims dims;
  for (int axis = 0; axis < x.rank(); ++axis) {
    REQUIRE(!listed[axis] || Compatible(x.dim(axis), 1), "axis %d of %s does not have size 1", axis, ToString(x));
    if (axes.empty() ? x.dim(axis) != 1 : !listed[axis]) dims.push_back(x.dim(axis));
  }
  return YieldReshaped(call, dims);
}

absl::Status CheckPermutation(const Ints& order) {
  std::vector<bool> seen(order.size());
  for (const int64_t axis : order) {
    REQUIRE(axis >= 0 && axis < std::ssize(order) && !seen[axis], "%s is not a permutation", ToString(order));
    seen[axis] = true;
  }
  return absl::OkStatus();
}

absl::Status TransposeOp(Call& call) {
  const Shape& x = call.shape(0);
  std::optional<Ints> order = call.ints(1);
  if (!order) return call.Declare({call.dtype(0), RankOnly(x)});
  REQUIRE(!x.has_rank() || x.rank() == order->size(), "%s does not list the axes of %s", ToString(*order), ToString(x));
  for (int64_t& axis : *order) axis += axis < 0 ? std::ssize(*order) : 0;
  RETURN_IF_ERROR(CheckPermutation(*order));
  Dims dims;
  for (const int64_t axis : *order) dims.push_back(x.dim(static_cast<int>(axis)));
  return call.Yield(call.dtype(0), dims, [&] { return Transpose(call.input(0), *order); });
}

absl::Status InvertPermutation(Call& call) {
  return call.Yield(call.dtype(0), call.shape(0), [&]() -> Result {
    const Ints order = *call.ints(0);
    RETURN_IF_ERROR(CheckPermutation(order));
    Ints inverse(order.size());
    for (int64_t i = 0; i < std::ssize(order); ++i) inverse[order[i]] = i;
    return Tensor::Vector(inverse);
  });
}

absl::Status BroadcastToOp(Call& call) {
  ASSIGN_OR_RETURN(const Shape target, call.AsShape(1));
  ASSIGN_OR_RETURN(const Shape both, Broadcast(call.shape(0), target));
  ASSIGN_OR_RETURN(const Shape shape, SameShape(both, target));
  return call.Yield(call.dtype(0), shape, [&] { return BroadcastTo(call.input(0), shape.dims()); });
}

absl::Status BroadcastArgs(Call& call) {
  ASSIGN_OR_RETURN(const Shape a, call.AsShape(0));
  ASSIGN_OR_RETURN(const Shape b, call.AsShape(1));
  ASSIGN_OR_RETURN(const Shape both, Broadcast(a, b));
  return YieldSizes(call, call.dtype(0), {both.rank()}, both.dims());
}

absl::Status Tile(Call& call) {
  const Shape& x = call.shape(0);
  ASSIGN_OR_RETURN(const Shape counts, call.AsShape(1));
  REQUIRE(Compatible(x.rank(), counts.rank()), "%s does not count the axes of %s", ToString(counts), ToString(x));
  if (!counts.has_rank()) return call.Declare({call.dtype(0), RankOnly(x)});
  // Each axis is split into the copy and the position in it.
  Dims dims, single, repeated;
  for (int axis = 0; axis < counts.rank(); ++axis) {
    dims.push_back(Times(x.dim(axis), counts.dim(axis)));
    single.insert(single.end(), {1, x.dim(axis)});
    repeated.insert(repeated.end(), {counts.dim(axis), x.dim(axis)});
  }
  return call.Yield(call.dtype(0), dims, [&] { return BroadcastTo(call.input(0).Reshaped(single), repeated); });
}

}  // namespace

OpTable ReshapingOps() {
  using enum QuantRole;
  return {
      {"Shape", "any", ShapeOf, kShapeOnly},
      {"ShapeN", "any...", ShapeOf, kShapeOnly},
      {"Size", "any", Size, kShapeOnly},
      {"Rank", "any", Rank, kShapeOnly},
      {"Reshape", "T index", Reshape, kMovement},
      {"QuantizedReshape", "T index float:0 float:0", QuantizedReshape},
      {"ExpandDims", "T index", ExpandDims, kMovement},
      {"Squeeze", "T", Squeeze, kMovement},
      {"Transpose", "T index:1", TransposeOp, kMovement},
      {"InvertPermutation", "number:1", InvertPermutation},
      {"BroadcastTo", "T index:1", BroadcastToOp, kMovement},
      {"BroadcastArgs", "number:1 number:1", BroadcastArgs},
      {"Tile", "T index:1", Tile, kMovement},
  };
}

}  // namespace quantize::ops
