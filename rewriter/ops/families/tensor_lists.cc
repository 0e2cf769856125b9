#include "rewriter/ops/container.h"
#include "rewriter/ops/registry.h"
#include "rewriter/ops/shapes.h"

// A TensorList is a value: an op that changes the list in input 0 gives a new one.
namespace quantize::ops {
namespace {

using Change = absl::FunctionRef<absl::Status(Container&)>;

// An input that holds a shape with -1 for unknown sizes, or a scalar for an unknown rank.
Shape ShapeHint(const Call& call, int index) {
  const std::optional<PartialInts> sizes = call.partial_ints(index);
  if (!sizes || call.shape(index).rank() != 1) return Shape();
  Dims dims;
  for (const std::optional<int64_t>& size : *sizes) dims.push_back(std::max(size.value_or(kUnknownDim), kUnknownDim));
  return dims;
}

DType ElementType(const Call& call) { return call.type_attr("element_dtype"); }

TensorType ListType(const Call& call) { return {DType::kVariant, Shape::Scalar(), {}, call.type(0).content}; }

// `declared` binds later elements too, while `actual` describes those that `fill` sets.
absl::Status YieldNew(Call& call, const Shape& declared, const Shape& actual, Change fill) {
  const TensorType element{ElementType(call), Unify(declared, actual).value_or(declared)};
  return call.Yield(Holding({DType::kVariant, Shape::Scalar()}, element), [&]() -> Result {
    ASSIGN_OR_RETURN(Container list, Container::Create(element.dtype, declared, 0, false));
    RETURN_IF_ERROR(fill(list));
    return std::move(list).IntoHandle(DType::kVariant, {});
  });
}

absl::Status EmptyList(Call& call) {
  return YieldNew(call, ShapeHint(call, 0), Shape(), [](Container&) { return absl::OkStatus(); });
}

absl::Status Reserve(Call& call) {
  return YieldNew(call, ShapeHint(call, 0), Shape(), [&](Container& list) { return list.Resize(*call.integer(1)); });
}

absl::Status FromTensor(Call& call) {
  return YieldNew(call, ShapeHint(call, 1), WithoutAxis(call.shape(0), 0), [&](Container& list) {
    RETURN_IF_ERROR(list.Resize(call.dim(0, 0)));
    return list.Scatter(list.AllIndices(), call.input(0));
  });
}

absl::Status ScatterList(Call& call) {
  return YieldNew(call, ShapeHint(call, 2), WithoutAxis(call.shape(0), 0), [&](Container& list) {
    if (call.num_inputs() > 3) RETURN_IF_ERROR(list.Resize(std::max<int64_t>(*call.integer(3), 0)));
    return list.Scatter(*call.ints(1), call.input(0), /*grows=*/true);
  });
}

absl::Status SplitList(Call& call) {
  return YieldNew(call, ShapeHint(call, 1), WithDim(call.shape(0), 0, kUnknownDim), [&](Container& list) {
    RETURN_IF_ERROR(list.Resize(call.dim(2, 0)));
    return list.Split(call.input(0), *call.ints(2));
  });
}

absl::Status YieldChanged(Call& call, TensorType type, Change change) {
  return call.Yield(std::move(type), [&]() -> Result {
    ASSIGN_OR_RETURN(const Container* before, Container::Of(call.input(0)));
    Container list = *before;
    RETURN_IF_ERROR(change(list));
    return std::move(list).IntoHandle(DType::kVariant, {});
  });
}

absl::Status SetItem(Call& call) {
  return YieldChanged(call, AlsoHolding(ListType(call), call.type(2)), [&](Container& list) {
    return list.Set(*call.integer(1), call.input(2), call.attr<bool>("resize_if_index_out_of_bounds"));
  });
}

absl::Status PushBack(Call& call) {
  return YieldChanged(call, AlsoHolding(ListType(call), call.type(1)),
                      [&](Container& list) { return list.Set(list.size(), call.input(1), /*grows=*/true); });
}

absl::Status ScatterInto(Call& call) {
  return YieldChanged(call, AlsoHolding(ListType(call), {call.dtype(1), WithoutAxis(call.shape(1), 0)}),
                      [&](Container& list) { return list.Scatter(*call.ints(2), call.input(1), /*grows=*/true); });
}

absl::Status ResizeList(Call& call) {
  return YieldChanged(call, ListType(call), [&](Container& list) { return list.Resize(*call.integer(1)); });
}

// The last input hints at the elements' shape; the result has `leading` before that.
absl::Status YieldElements(Call& call, const Shape& leading,
                           absl::FunctionRef<Result(const Container&, const Shape&)> read) {
  const Shape element = ElementShape(call.type(0), ShapeHint(call, call.num_inputs() - 1));
  return YieldFromContainer(call, ElementType(call), Concatenate(leading, element),
                            [&](const Container& list) { return read(list, element); });
}

absl::Status GetItem(Call& call) {
  return YieldElements(call, Shape::Scalar(),
                       [&](const Container& list, const Shape& hint) { return list.Get(*call.integer(1), hint); });
}

absl::Status PopBack(Call& call) {
  RETURN_IF_ERROR(YieldChanged(call, ListType(call), [](Container& list) { return list.Resize(list.size() - 1); }));
  return YieldElements(call, Shape::Scalar(),
                       [](const Container& list, const Shape& hint) { return list.Get(list.size() - 1, hint); });
}

absl::Status Stack(Call& call) {
  return YieldElements(call, {call.attr<int64_t>("num_elements", kUnknownDim)},
                       [](const Container& list, const Shape& hint) { return list.Stack(list.AllIndices(), hint); });
}

absl::Status GatherList(Call& call) {
  return YieldElements(call, call.shape(1),
                       [&](const Container& list, const Shape& hint) { return list.Stack(*call.ints(1), hint); });
}

absl::Status JoinList(Call& call) {
  const Shape hint = call.num_inputs() > 1 ? ShapeHint(call, 1) : call.attr<Shape>("element_shape");
  return YieldJoinedElements(call, ElementType(call), ElementShape(call.type(0), hint));
}

absl::Status DeclaredShape(Call& call) {
  return YieldFromContainer(call, call.type_attr("shape_type"), Shape(), [](const Container& list) {
    return list.element_shape().has_rank() ? Tensor::Vector(list.element_shape().dims()) : Tensor::Scalar(kUnknownDim);
  });
}

}  // namespace

// No constant can hold a list, so the ops that make one count as stateful, which keeps them from being folded.
OpTable TensorListOps() {
  using enum QuantRole;
  return {
      {"EmptyTensorList", "index index:0", EmptyList, kFloat, kStateful},
      {"TensorListReserve", "index index:0", Reserve, kFloat, kStateful},
      {"TensorListFromTensor", "T index", FromTensor, kFloat, kStateful},
      {"TensorListScatter", "T index:1 index", ScatterList, kFloat, kStateful},
      {"TensorListScatterV2", "T index:1 index index:0", ScatterList, kFloat, kStateful},
      {"TensorListSplit", "T index index:1", SplitList, kFloat, kStateful},
      {"TensorListSetItem", "variant index:0 T", SetItem},
      {"TensorListPushBack", "variant T", PushBack},
      {"TensorListScatterIntoExistingList", "variant T index:1", ScatterInto},
      {"TensorListResize", "variant index:0", ResizeList},
      {"TensorListGetItem", "variant index:0 index", GetItem},
      {"TensorListPopBack", "variant index", PopBack},
      {"TensorListStack", "variant index", Stack},
      {"TensorListGather", "variant index:1 index", GatherList},
      {"TensorListConcat", "variant", JoinList},
      {"TensorListConcatV2", "variant index index", JoinList},
      {"TensorListLength", "variant", YieldContainerSize},
      {"TensorListElementShape", "variant", DeclaredShape},
  };
}

}  // namespace quantize::ops
