#include "rewriter/graph/loop_ops.h"
#include "rewriter/ops/registry.h"
#include "rewriter/ops/shapes.h"

// The executor gives Switch, Merge and the loop ops their meaning; here they have types.
namespace quantize::ops {
namespace {

absl::Status Identity(Call& call) {
  if (call.dtype(0) == DType::kUnknown) call.mutable_type(0).dtype = call.type_attr("T");
  return call.Forward(0);
}

absl::Status IdentityN(Call& call) {
  for (int i = 0; i < call.num_inputs(); ++i) RETURN_IF_ERROR(call.Forward(i));
  return absl::OkStatus();
}

absl::Status EnsureShape(Call& call) {
  ASSIGN_OR_RETURN(call.mutable_type(0).shape, SameShape(call.shape(0), call.attr<Shape>("shape")));
  return call.Forward(0);
}

absl::Status NoOp(Call&) { return absl::OkStatus(); }

absl::Status Assert(Call& call) {
  if (!call.evaluating() || call.integer(0) != 0) return absl::OkStatus();
  std::string message;
  for (int i = 1; i < call.num_inputs(); ++i) {
    const Tensor& data = call.input(i);
    if (data.size() != 1) continue;
    const bool is_text = data.dtype() == DType::kString;
    absl::StrAppend(&message, " ", is_text ? data.data<std::string>()[0] : absl::StrCat(call.scalar(i)));
  }
  return InvalidArgument("the assertion fails:%s", message);
}

absl::Status Switch(Call& call) {
  RETURN_IF_ERROR(Identity(call));
  return Identity(call);
}

absl::Status Merge(Call& call) {
  std::optional<TensorType> merged;
  bool closes_loop = false;
  for (int i = 0; i < call.num_inputs(); ++i) {
    const Node& source = *call.node().input(i).node;
    const bool is_back_edge = IsNextIteration(source);
    closes_loop |= is_back_edge;
    if (is_back_edge && source.output_types().empty()) continue;
    merged = merged ? GeneralizeTypes(*merged, call.type(i)) : call.type(i);
  }
  TensorType type = merged.value_or(TensorType{call.dtype(0)});
  if (closes_loop) type.elements.clear();
  RETURN_IF_ERROR(call.Declare(std::move(type)));
  return call.Declare({DType::kInt32, Shape::Scalar()});
}

absl::Status FunctionCall(Call& call) {
  for (const DType dtype : call.attr<std::vector<DType>>("Tout")) RETURN_IF_ERROR(call.Declare({WithoutRef(dtype)}));
  return absl::OkStatus();
}

absl::Status While(Call& call) {
  const auto dtypes = call.attr<std::vector<DType>>("T");
  for (int i = 0; i < call.num_inputs(); ++i) {
    const DType dtype = i < std::ssize(dtypes) ? WithoutRef(dtypes[i]) : call.dtype(i);
    RETURN_IF_ERROR(call.Declare(dtype == DType::kResource ? call.type(i) : TensorType{dtype}));
  }
  return absl::OkStatus();
}

}  // namespace

OpTable ControlFlowOps() {
  using enum QuantRole;
  return {
      {"Identity RefIdentity StopGradient PreventGradient Snapshot DebugGradientIdentity", "any", Identity, kMovement},
      {"CheckNumerics CheckNumericsV2 _Retval", "any", Identity},
      {"Print", "any any...", Identity, kFloat, kStateful},
      {"IdentityN", "any...", IdentityN},
      {"EnsureShape", "any", EnsureShape, kMovement},
      {"NoOp", "", NoOp},
      {"Assert", "bool:0 any...", Assert, kFloat, kStateful},
      {"Switch RefSwitch", "any bool", Switch, kFloat, kControlFlow | kTypesOnly},
      {"Merge RefMerge", "T T...", Merge, kFloat, kControlFlow | kTypesOnly},
      {"Enter RefEnter Exit RefExit NextIteration RefNextIteration", "any", Identity, kFloat,
       kControlFlow | kTypesOnly},
      {"LoopCond", "bool:0", Identity, kFloat, kControlFlow | kTypesOnly},
      {"PartitionedCall StatefulPartitionedCall If StatelessIf Case StatelessCase", "any...", FunctionCall, kFloat,
       kStateful | kTypesOnly},
      {"While StatelessWhile", "any...", While, kFloat, kStateful | kTypesOnly},
  };
}

}  // namespace quantize::ops
