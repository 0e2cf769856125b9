#include "passes/qat/builder.h"

#include "passes/inference/training_aids.h"

namespace quantize::qat {

Value Builder::Named(absl::string_view name, absl::string_view op, std::vector<Value> inputs, Attrs attrs) {
  NodeInfo info{absl::StrCat(scope_, "/", name), std::string(op), std::move(attrs), device_};
  return graph_.Add(std::move(info), std::move(inputs)).output();
}

Value Builder::Typed(DType dtype, absl::string_view op, std::vector<Value> inputs, Attrs attrs) {
  attrs["T"] = dtype;
  return Named(op, op, std::move(inputs), std::move(attrs));
}

Value Builder::Float(absl::string_view op, std::vector<Value> inputs, Attrs attrs) {
  return Typed(DType::kFloat, op, std::move(inputs), std::move(attrs));
}

Value Builder::Const(absl::string_view name, Tensor value) {
  return Named(name, "Const", {}, ConstAttrs(std::move(value)));
}

Value Builder::Indices(absl::string_view name, const Ints& values) {
  return Const(name, Tensor::Vector(values).CastTo(DType::kInt32));
}

Value Builder::Reshape(Value x, const Dims& dims) {
  return Float("Reshape", {x, Indices("shape", dims)}, {{"Tshape", DType::kInt32}});
}

Value Builder::Reduce(absl::string_view op, Value x, const Ints& axes) {
  return Float(op, {x, Indices("axes", axes)}, {{"Tidx", DType::kInt32}, {"keep_dims", false}});
}

Value Builder::Read(const Node& variable) {
  const DType dtype = variable.attr<DType>("dtype");
  if (variable.Is("VarHandleOp")) return Named("read", "ReadVariableOp", {variable.output()}, {{"dtype", dtype}});
  return Named("read", "Identity", {variable.output()}, {{"T", dtype}});
}

const Node& Builder::Assign(absl::string_view kind, const Node& variable, Value value) {
  const bool is_resource = variable.Is("VarHandleOp");
  const std::string name = absl::StrCat("Assign", kind);
  return *Named(name, is_resource ? name + "VariableOp" : name, {variable.output(), value},
                {{is_resource ? "dtype" : "T", variable.attr<DType>("dtype")}})
              .node;
}

const Node& Builder::Group(absl::string_view name, const std::vector<const Node*>& members) {
  const Node& group = *Named(name, "NoOp", {}).node;
  for (const Node* member : members) graph_.AddControlEdge(*member, group);
  return group;
}

Value Builder::SelectUntilExport(Value condition, Value if_true, Value if_false) {
  return Float("Select", {condition, if_true, if_false}, {{kExportedInputAttr, int64_t{1}}});
}

}  // namespace quantize::qat
