#include "rewriter/formats/graph_proto.h"

#include <algorithm>

#include "rewriter/formats/file_tensors.h"
#include "rewriter/formats/tensor_proto.h"

namespace quantize {
namespace {

using schema::AttrValue;
using AttrEntries = google::protobuf::RepeatedPtrField<schema::AttrEntry>;

bool HasUnknownFields(const google::protobuf::Message& message) {
  return !message.GetReflection()->GetUnknownFields(message).empty();
}

DType DecodeDType(int number) { return static_cast<DType>(number); }

FunctionRef DecodeFunctionRef(const schema::NameAttrList& proto) {
  return {proto.name(), proto.attr().empty() ? "" : proto.SerializeAsString()};
}

template <class List, class Convert = std::identity>
auto ToVector(const List& list, Convert convert = {}) {
  std::vector<std::decay_t<decltype(convert(list[0]))>> values;
  values.reserve(list.size());
  for (const auto& value : list) values.push_back(convert(value));
  return values;
}

std::optional<Attr> DecodeList(const schema::ListValue& list) {
  const auto sizes = {list.s_size(),    list.i_size(),     list.f_size(),   list.b_size(),
                      list.type_size(), list.shape_size(), list.func_size()};
  const bool is_mixed = std::count_if(sizes.begin(), sizes.end(), [](int size) { return size > 0; }) > 1;
  if (is_mixed || !list.tensor().empty() || HasUnknownFields(list)) return std::nullopt;
  if (!list.s().empty()) return ToVector(list.s());
  if (!list.f().empty()) return ToVector(list.f());
  if (!list.b().empty()) return ToVector(list.b());
  if (!list.type().empty()) return ToVector(list.type(), DecodeDType);
  if (!list.shape().empty()) return ToVector(list.shape(), DecodeShape);
  if (!list.func().empty()) return ToVector(list.func(), DecodeFunctionRef);
  return ToVector(list.i());
}

bool IsDecodable(const schema::TensorProto& proto) {
  const DType dtype = DecodeDType(proto.dtype());
  return dtype == DType::kString || SizeOf(dtype) > 0;
}

absl::StatusOr<std::optional<Attr>> DecodeTensorAttr(const schema::TensorProto& proto) {
  if (!IsDecodable(proto)) return std::optional<Attr>();
  ASSIGN_OR_RETURN(Tensor tensor,
                   DecodeTensor(proto, DecodeDType(proto.dtype()), DecodeShape(proto.tensor_shape()).dims()));
  return std::optional<Attr>(std::move(tensor));
}

// Nothing if only an OpaqueAttr can hold it.
absl::StatusOr<std::optional<Attr>> DecodeAttr(const AttrValue& value) {
  using Result = std::optional<Attr>;
  switch (value.value_case()) {
    case AttrValue::kS:
      return Result(value.s());
    case AttrValue::kI:
      return Result(value.i());
    case AttrValue::kF:
      return Result(value.f());
    case AttrValue::kB:
      return Result(value.b());
    case AttrValue::kType:
      return Result(DecodeDType(value.type()));
    case AttrValue::kShape:
      return Result(DecodeShape(value.shape()));
    case AttrValue::kFunc:
      return Result(DecodeFunctionRef(value.func()));
    case AttrValue::kList:
      return DecodeList(value.list());
    case AttrValue::kTensor:
      return DecodeTensorAttr(value.tensor());
    default:
      return Result();
  }
}

absl::Status DecodeAttrs(const AttrEntries& entries, Attrs& attrs) {
  for (const schema::AttrEntry& entry : entries) {
    ASSIGN_OR_RETURN(std::optional<Attr> attr, DecodeAttr(entry.value()));
    attrs.insert_or_assign(entry.key(), attr ? *std::move(attr) : OpaqueAttr{entry.value().SerializeAsString()});
  }
  return absl::OkStatus();
}

absl::StatusOr<NodeSpec> DecodeNode(schema::NodeDef proto) {
  NodeSpec spec{{std::move(*proto.mutable_name()), std::move(*proto.mutable_op())}, ToVector(proto.input())};
  spec.info.device = std::move(*proto.mutable_device());
  const absl::Status status = DecodeAttrs(proto.attr(), spec.info.attrs);
  if (!status.ok()) return At(absl::StrCat("node '", spec.info.name, "'"), status);
  proto.clear_name();
  proto.clear_op();
  proto.clear_device();
  proto.clear_input();
  proto.clear_attr();
  spec.info.extra_fields = proto.SerializeAsString();
  return spec;
}

absl::StatusOr<Function> DecodeFunction(schema::FunctionDef& proto) {
  const auto decode_argument = [](const schema::ArgDef& argument) {
    return Function::Argument{argument.name(), DecodeDType(argument.type())};
  };
  Function function{proto.signature().name(), ToVector(proto.signature().input_arg(), decode_argument),
                    ToVector(proto.signature().output_arg(), decode_argument)};
  function.serialized = proto.SerializeAsString();
  for (schema::NodeDef& node : *proto.mutable_node_def()) {
    ASSIGN_OR_RETURN(function.nodes.emplace_back(), DecodeNode(std::move(node)));
  }
  for (const schema::StringEntry& entry : proto.ret()) function.returned[entry.key()] = entry.value();
  for (const schema::StringEntry& entry : proto.control_ret()) function.control_returned.push_back(entry.value());
  std::sort(function.control_returned.begin(), function.control_returned.end());
  RETURN_IF_ERROR(DecodeAttrs(proto.attr(), function.attrs));
  return function;
}

// Before any is allocated, since a few bytes can stand for gigabytes of one value.
absl::Status CheckSizeOfConstants(const schema::GraphDef& proto) {
  int64_t total = 0;
  const auto add = [&](const AttrEntries& entries) {
    for (const schema::AttrEntry& entry : entries) {
      const schema::TensorProto& tensor = entry.value().tensor();
      if (!IsDecodable(tensor)) continue;
      // One that is too large by itself is reported with its node.
      total += CheckedByteSize(DecodeDType(tensor.dtype()), DecodeShape(tensor.tensor_shape()).dims()).value_or(0);
    }
  };
  for (const schema::NodeDef& node : proto.node()) add(node.attr());
  for (const schema::FunctionDef& function : proto.library().function()) {
    add(function.attr());
    for (const schema::NodeDef& node : function.node_def()) add(node.attr());
  }
  if (total <= limits::kTensorBytes) return absl::OkStatus();
  return InvalidArgument("the graph's constants exceed the limit of %d GiB", limits::kTensorBytes >> 30);
}

struct AttrEncoder {
  void operator()(const OpaqueAttr& value) const { out.ParseFromString(value.serialized); }
  void operator()(int64_t value) const { out.set_i(value); }
  void operator()(float value) const { out.set_f(value); }
  void operator()(bool value) const { out.set_b(value); }
  void operator()(const std::string& value) const { out.set_s(value); }
  void operator()(DType value) const { out.set_type(static_cast<schema::DataType>(value)); }
  void operator()(const Shape& value) const { EncodeShape(value, *out.mutable_shape()); }
  void operator()(const Tensor& value) const { EncodeTensor(value, *out.mutable_tensor()); }
  void operator()(const FunctionRef& value) const { Encode(value, *out.mutable_func()); }
  template <class T>
  void operator()(const std::vector<T>& values) const {
    schema::ListValue& list = *out.mutable_list();
    for (const auto& value : values) Append(value, list);
  }

  static void Encode(const FunctionRef& value, schema::NameAttrList& proto) {
    proto.ParseFromString(value.serialized);
    proto.set_name(value.name);
  }
  static void Append(int64_t value, schema::ListValue& list) { list.add_i(value); }
  static void Append(float value, schema::ListValue& list) { list.add_f(value); }
  static void Append(bool value, schema::ListValue& list) { list.add_b(value); }
  static void Append(const std::string& value, schema::ListValue& list) { list.add_s(value); }
  static void Append(DType value, schema::ListValue& list) { list.add_type(static_cast<schema::DataType>(value)); }
  static void Append(const Shape& value, schema::ListValue& list) { EncodeShape(value, *list.add_shape()); }
  static void Append(const FunctionRef& value, schema::ListValue& list) { Encode(value, *list.add_func()); }

  AttrValue& out;
};

void EncodeNode(const Node& node, schema::NodeDef& proto) {
  proto.ParseFromString(node.info().extra_fields);
  proto.set_name(node.name());
  proto.set_op(node.op());
  proto.set_device(node.info().device);
  for (const Value input : node.inputs()) proto.add_input(input.name());
  for (const Node* control : node.control_inputs()) proto.add_input("^" + control->name());
  for (const auto& [name, value] : node.attrs()) {
    schema::AttrEntry& entry = *proto.add_attr();
    entry.set_key(name);
    std::visit(AttrEncoder{*entry.mutable_value()}, value);
  }
}

}  // namespace

absl::StatusOr<Graph> DecodeGraph(schema::GraphDef& proto) {
  RETURN_IF_ERROR(CheckSizeOfConstants(proto));
  std::vector<NodeSpec> specs;
  specs.reserve(proto.node_size());
  for (schema::NodeDef& node : *proto.mutable_node()) {
    ASSIGN_OR_RETURN(specs.emplace_back(), DecodeNode(std::move(node)));
  }
  proto.clear_node();
  ASSIGN_OR_RETURN(Graph graph, Graph::FromSpecs(std::move(specs)));

  GraphHeader& header = graph.header();
  if (proto.has_library()) {
    for (schema::FunctionDef& definition : *proto.mutable_library()->mutable_function()) {
      const std::string place = absl::StrCat("function '", definition.signature().name(), "'");
      ASSIGN_OR_RETURN(Function function, At(place, DecodeFunction(definition)));
      header.functions.push_back(std::make_shared<const Function>(std::move(function)));
    }
    proto.mutable_library()->clear_function();
  }
  if (proto.has_versions()) {
    header.producer = proto.versions().producer();
    proto.mutable_versions()->clear_producer();
  }
  header.extra_fields = proto.SerializeAsString();
  return graph;
}

void EncodeGraph(const Graph& graph, schema::GraphDef& proto) {
  const GraphHeader& header = graph.header();
  proto.ParseFromString(header.extra_fields);
  for (const Node* node : graph.nodes()) EncodeNode(*node, *proto.add_node());
  for (const auto& function : header.functions) {
    proto.mutable_library()->add_function()->ParseFromString(function->serialized);
  }
  if (header.producer) proto.mutable_versions()->set_producer(*header.producer);
}

}  // namespace quantize
