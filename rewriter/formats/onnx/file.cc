#include "rewriter/formats/onnx/file.h"

#include <algorithm>
#include <limits>

#include "rewriter/formats/schema/onnx_model.pb.h"

namespace quantize::onnx {
namespace {

namespace proto = schema::onnx;

// The version of the container that came with operator set 17.
constexpr int64_t kIrVersion = 8;

constexpr std::pair<DType, proto::TensorProto::DataType> kElementTypes[] = {
    {DType::kFloat, proto::TensorProto::FLOAT},       {DType::kUint8, proto::TensorProto::UINT8},
    {DType::kInt8, proto::TensorProto::INT8},         {DType::kUint16, proto::TensorProto::UINT16},
    {DType::kInt16, proto::TensorProto::INT16},       {DType::kInt32, proto::TensorProto::INT32},
    {DType::kInt64, proto::TensorProto::INT64},       {DType::kBool, proto::TensorProto::BOOL},
    {DType::kHalf, proto::TensorProto::FLOAT16},      {DType::kDouble, proto::TensorProto::DOUBLE},
    {DType::kUint32, proto::TensorProto::UINT32},     {DType::kUint64, proto::TensorProto::UINT64},
    {DType::kBfloat16, proto::TensorProto::BFLOAT16},
};

int ElementTypeOf(DType dtype) {
  for (const auto& [ours, theirs] : kElementTypes) {
    if (ours == dtype) return theirs;
  }
  return proto::TensorProto::UNDEFINED;
}

absl::StatusOr<DType> DTypeOfElement(int64_t element_type) {
  for (const auto& [ours, theirs] : kElementTypes) {
    if (theirs == element_type) return ours;
  }
  return Unsupported("its element type, number %d, is not supported", element_type);
}

void EncodePort(const Port& port, proto::ValueInfoProto& info) {
  info.set_name(port.name);
  proto::TypeProto::Tensor& tensor = *info.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(ElementTypeOf(port.type.dtype));
  proto::TensorShapeProto& shape = *tensor.mutable_shape();
  for (const int64_t size : port.type.shape.dims()) {
    proto::TensorShapeProto::Dimension& dim = *shape.add_dim();
    if (size != kUnknownDim) dim.set_dim_value(size);
  }
  for (const auto& [axis, name] : port.axis_names) shape.mutable_dim(axis)->set_dim_param(name);
}

void EncodeAttribute(const Attr& value, proto::AttributeProto& attribute) {
  if (const auto* real = std::get_if<float>(&value)) {
    attribute.set_type(proto::AttributeProto::FLOAT);
    attribute.set_f(*real);
  } else if (const auto* text = std::get_if<std::string>(&value)) {
    attribute.set_type(proto::AttributeProto::STRING);
    attribute.set_s(*text);
  } else if (const auto* list = std::get_if<Ints>(&value)) {
    attribute.set_type(proto::AttributeProto::INTS);
    attribute.mutable_ints()->Add(list->begin(), list->end());
  } else {
    const auto* dtype = std::get_if<DType>(&value);
    attribute.set_type(proto::AttributeProto::INT);
    attribute.set_i(dtype != nullptr ? ElementTypeOf(*dtype) : std::get<int64_t>(value));
  }
}

void EncodeOperation(const Operation& operation, proto::NodeProto& node) {
  node.set_name(operation.name);
  node.set_op_type(operation.op);
  for (const Name& input : operation.inputs) node.add_input(input);
  for (const Name& output : operation.outputs) node.add_output(output);
  for (const auto& [name, value] : operation.attrs) {
    proto::AttributeProto& attribute = *node.add_attribute();
    attribute.set_name(name);
    EncodeAttribute(value, attribute);
  }
}

absl::StatusOr<Port> DecodePort(const proto::ValueInfoProto& info) {
  const proto::TypeProto::Tensor& tensor = info.type().tensor_type();
  Port port{info.name()};
  ASSIGN_OR_RETURN(port.type.dtype, At("'" + port.name + "'", DTypeOfElement(tensor.elem_type())));
  Dims dims;
  for (const auto& dim : tensor.shape().dim()) {
    dims.push_back(dim.has_dim_value() ? std::max(dim.dim_value(), kUnknownDim) : kUnknownDim);
  }
  if (tensor.has_shape()) port.type.shape = dims;
  return port;
}

template <class T>
Tensor ListedElements(const google::protobuf::RepeatedField<T>& elements) {
  return Tensor::Vector(std::vector<T>(elements.begin(), elements.end()));
}

absl::StatusOr<Tensor> DecodeElements(const proto::TensorProto& tensor, DType dtype) {
  if (!tensor.external_data().empty()) return Unsupported("its elements are in another file");
  if (tensor.has_raw_data()) {
    const std::string& bytes = tensor.raw_data();
    if (bytes.size() % SizeOf(dtype) != 0) return InvalidArgument("it ends inside an element");
    // A bool of other bits than 0 or 1 must not come to exist.
    const DType stored = dtype == DType::kBool ? DType::kUint8 : dtype;
    return Tensor::FromBytes(stored, {static_cast<int64_t>(bytes.size() / SizeOf(dtype))}, bytes.data()).CastTo(dtype);
  }
  if (dtype == DType::kFloat) return ListedElements(tensor.float_data());
  if (dtype == DType::kInt64) return ListedElements(tensor.int64_data());
  if (IsFloating(dtype)) return Unsupported("its elements are not stored as raw bytes");
  return ListedElements(tensor.int32_data()).CastTo(dtype);
}

absl::StatusOr<Tensor> DecodeInitializer(const proto::TensorProto& tensor) {
  ASSIGN_OR_RETURN(const DType dtype, DTypeOfElement(tensor.data_type()));
  ASSIGN_OR_RETURN(const Tensor elements, DecodeElements(tensor, dtype));
  const Dims dims(tensor.dims().begin(), tensor.dims().end());
  if (std::any_of(dims.begin(), dims.end(), [](int64_t dim) { return dim < 0; }) ||
      NumElements(dims) != elements.size()) {
    return InvalidArgument("it has %d elements for the shape %s", elements.size(), ToString(dims));
  }
  return elements.Reshaped(dims);
}

bool IsStandardDomain(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

absl::StatusOr<Operation> DecodeOperation(const proto::NodeProto& node) {
  Operation operation{node.name(),
                      IsStandardDomain(node.domain()) ? node.op_type() : node.domain() + "." + node.op_type(),
                      {node.input().begin(), node.input().end()},
                      {node.output().begin(), node.output().end()}};
  for (const proto::AttributeProto& attribute : node.attribute()) {
    Attr& value = operation.attrs[attribute.name()];
    if (attribute.type() == proto::AttributeProto::FLOAT) value = attribute.f();
    if (attribute.type() == proto::AttributeProto::INT) value = attribute.i();
    if (attribute.type() == proto::AttributeProto::STRING) value = attribute.s();
    if (attribute.type() == proto::AttributeProto::INTS) value = Ints(attribute.ints().begin(), attribute.ints().end());
  }
  if (operation.op == "Cast") {
    ASSIGN_OR_RETURN(const DType to, DTypeOfElement(operation.attr<int64_t>("to")));
    operation.attrs["to"] = to;
  }
  return operation;
}

}  // namespace

bool CanStore(DType dtype) { return ElementTypeOf(dtype) != proto::TensorProto::UNDEFINED; }

absl::StatusOr<std::string> SerializeFile(const File& file) {
  proto::ModelProto model;
  model.set_ir_version(kIrVersion);
  model.set_producer_name("quantize");
  model.add_opset_import()->set_version(file.opset);
  for (const auto& [key, value] : file.metadata) {
    proto::StringStringEntryProto& entry = *model.add_metadata_props();
    entry.set_key(key);
    entry.set_value(value);
  }
  proto::GraphProto& graph = *model.mutable_graph();
  graph.set_name("main");
  for (const Port& port : file.inputs) EncodePort(port, *graph.add_input());
  for (const Port& port : file.outputs) EncodePort(port, *graph.add_output());
  for (const Operation& operation : file.operations) EncodeOperation(operation, *graph.add_node());
  for (const auto& [name, value] : file.initializers) {
    proto::TensorProto& tensor = *graph.add_initializer();
    tensor.set_name(name);
    tensor.set_data_type(ElementTypeOf(value.dtype()));
    tensor.mutable_dims()->Add(value.dims().begin(), value.dims().end());
    tensor.set_raw_data(std::string(value.bytes()));
  }
  if (model.ByteSizeLong() > std::numeric_limits<int32_t>::max()) {
    return InvalidArgument("the model exceeds protobuf's limit of 2 GiB");
  }
  return model.SerializeAsString();
}

absl::StatusOr<File> ParseFile(absl::string_view bytes) {
  proto::ModelProto model;
  if (!model.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    return InvalidArgument("it is a damaged ONNX model; copy it again in binary mode, or export it again");
  }
  File file;
  for (const proto::OperatorSetIdProto& set : model.opset_import()) {
    if (IsStandardDomain(set.domain())) file.opset = set.version();
  }
  for (const proto::StringStringEntryProto& entry : model.metadata_props()) file.metadata[entry.key()] = entry.value();
  for (const proto::ValueInfoProto& info : model.graph().input()) {
    ASSIGN_OR_RETURN(file.inputs.emplace_back(), DecodePort(info));
  }
  for (const proto::ValueInfoProto& info : model.graph().output()) {
    ASSIGN_OR_RETURN(file.outputs.emplace_back(), DecodePort(info));
  }
  for (const proto::TensorProto& tensor : model.graph().initializer()) {
    ASSIGN_OR_RETURN(Tensor value, At("initializer '" + tensor.name() + "'", DecodeInitializer(tensor)));
    file.initializers.push_back({tensor.name(), std::move(value)});
  }
  for (const proto::NodeProto& node : model.graph().node()) {
    ASSIGN_OR_RETURN(file.operations.emplace_back(), At("node '" + node.name() + "'", DecodeOperation(node)));
  }
  return file;
}

}  // namespace quantize::onnx
