#include "rewriter/ops/container.h"
#include "rewriter/ops/registry.h"
#include "rewriter/ops/shapes.h"

// A TensorArray is changed in place through its handle, which is input 0. The flow, a meaningless float that is the
// last input, orders the changes; inference uses it to follow the shapes that have been written.
namespace quantize::ops {
namespace {

TensorType Flow() { return {DType::kFloat, Shape::Scalar()}; }

absl::Status Create(Call& call) {
  const DType dtype = call.type_attr("dtype");
  const auto shape = call.attr<Shape>("element_shape");
  RETURN_IF_ERROR(call.Yield(Holding({DType::kResource, {2}}, {dtype, shape}), [&]() -> Result {
    ASSIGN_OR_RETURN(Container array,
                     Container::Create(dtype, shape, *call.integer(0), call.attr<bool>("dynamic_size")));
    return std::move(array).IntoHandle(DType::kResource, {2});
  }));
  return call.Yield(Holding(Flow(), {}), [] { return Tensor::Scalar(0.0f); });
}

absl::Status YieldChange(Call& call, const Shape& element, absl::FunctionRef<absl::Status(Container&)> change) {
  TensorType flow = Flow();
  flow.content = call.type(3).content;
  return call.Yield(AlsoHolding(flow, {call.type_attr("T"), element}), [&]() -> Result {
    ASSIGN_OR_RETURN(Container * array, Container::Of(call.input(0)));
    RETURN_IF_ERROR(change(*array));
    return Tensor::Scalar(0.0f);
  });
}

absl::Status Write(Call& call) {
  return YieldChange(call, call.shape(2), [&](Container& array) { return array.Set(*call.integer(1), call.input(2)); });
}

absl::Status ScatterArray(Call& call) {
  return YieldChange(call, WithoutAxis(call.shape(2), 0),
                     [&](Container& array) { return array.Scatter(*call.ints(1), call.input(2)); });
}

absl::Status SplitArray(Call& call) {
  return YieldChange(call, WithDim(call.shape(1), 0, kUnknownDim),
                     [&](Container& array) { return array.Split(call.input(1), *call.ints(2)); });
}

Shape KnownElementShape(const Call& call, const Shape& hint) {
  return ElementShape(call.type(call.num_inputs() - 1), ElementShape(call.type(0), hint));
}

absl::Status Read(Call& call) {
  return YieldFromContainer(call, call.type_attr("dtype"), KnownElementShape(call, Shape()),
                            [&](const Container& array) { return array.Get(*call.integer(1), Shape()); });
}

absl::Status GatherArray(Call& call) {
  const Shape element = KnownElementShape(call, call.attr<Shape>("element_shape"));
  return YieldFromContainer(call, call.type_attr("dtype"), Concatenate(call.shape(1), element),
                            [&](const Container& array) { return array.Stack(*call.ints(1), element); });
}

absl::Status JoinArray(Call& call) {
  const Shape element = KnownElementShape(call, Concatenate({kUnknownDim}, call.attr<Shape>("element_shape_except0")));
  return YieldJoinedElements(call, call.type_attr("dtype"), element);
}

}  // namespace

OpTable TensorArrayOps() {
  using enum QuantRole;
  return {
      {"TensorArrayV3", "index:0", Create, kFloat, kStateful},
      {"TensorArrayWriteV3", "resource index:0 T float", Write, kFloat, kStateful},
      {"TensorArrayScatterV3", "resource index:1 T float", ScatterArray, kFloat, kStateful},
      {"TensorArraySplitV3", "resource T index:1 float", SplitArray, kFloat, kStateful},
      {"TensorArrayReadV3", "resource index:0 float", Read, kFloat, kStateful},
      {"TensorArrayGatherV3", "resource index:1 float", GatherArray, kFloat, kStateful},
      {"TensorArrayConcatV3", "resource float", JoinArray, kFloat, kStateful},
      {"TensorArraySizeV3", "resource float", YieldContainerSize, kFloat, kStateful},
      {"TensorArrayCloseV3", "resource", [](Call&) { return absl::OkStatus(); }, kFloat, kStateful},
  };
}

}  // namespace quantize::ops
