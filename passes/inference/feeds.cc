#include "passes/inference/feeds.h"

#include <cmath>
#include <map>
#include <set>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "passes/inference/data_flow.h"

namespace quantize::inference {
namespace {

template <class T>
T ElementOr(const std::vector<T>& list, int index) {
  return index < list.size() ? list[index] : T();
}

Shape RecordedShape(Value value) {
  return ElementOr(value.node->attr<std::vector<Shape>>("_output_shapes"), value.port);
}

// Frozen graphs of any age state no version, so a shape that old producers could not write decides.
bool HasLegacyShapes(const Graph& graph) {
  const auto is_modern = [](const Node& node) {
    const Shape* shape = node.find_attr<Shape>("shape");
    return IsPlaceholder(node) && shape != nullptr && !shape->is_static();
  };
  return graph.header().producer.value_or(0) < kFirstProducerWithScalarShapes && NodesWhere(graph, is_modern).empty();
}

bool IsDequeue(const Node& node) { return node.op().starts_with("QueueDequeue"); }

bool IsPipelineEnd(const Node& node) {
  return IsDequeue(node) ||
         node.IsAnyOf({"IteratorGetNext", "IteratorGetNextSync", "MultiDeviceIteratorGetNextFromShard",
                       "OptionalGetValue", "Unstage", "InfeedDequeueTuple"});
}

TensorType DequeuedType(Value value) {
  const Node& node = *value.node;
  TensorType type{ElementOr(node.attr<std::vector<DType>>("component_types"), value.port)};
  const Value queue = Origin(node.input(0));
  if (queue) type.shape = ElementOr(queue.node->attr<std::vector<Shape>>("shapes"), value.port);
  if (node.num_inputs() < 2 || !type.shape.has_rank()) return type;
  const float count = node.op().starts_with("QueueDequeueMany") ? Evaluator().FindScalar(node.input(1)).value_or(0) : 0;
  Dims dims = type.shape.dims();
  dims.insert(dims.begin(), count > 0 ? static_cast<int64_t>(count) : kUnknownDim);
  return {type.dtype, dims};
}

// What inference, the node's own attributes and its readers say of a value.
TensorType BestKnownType(Value value) {
  const Node& node = *value.node;
  TensorType type{WithoutRef(value.dtype()), value.shape()};
  const auto learn = [&](DType dtype, const Shape& shape) {
    if (type.dtype == DType::kUnknown) type.dtype = dtype;
    type.shape = Unify(type.shape, shape).value_or(type.shape);
  };
  if (IsDequeue(node)) learn(DequeuedType(value).dtype, DequeuedType(value).shape);
  for (const absl::string_view attr : {"output_types", "dtypes", "Tout"}) {
    learn(ElementOr(node.attr<std::vector<DType>>(attr), value.port), Shape());
  }
  learn(DType::kUnknown, ElementOr(node.attr<std::vector<Shape>>("output_shapes"), value.port));
  learn(DType::kUnknown, RecordedShape(value));
  if (node.Is("PlaceholderWithDefault")) type = {node.attr<DType>("dtype"), node.attr<Shape>("shape")};
  for (const Use& use : node.uses()) {
    if (use.index == 0 && use.reader->input(0) == value) learn(use.reader->attr<DType>("T"), Shape());
  }
  return type;
}

// A default that a pipeline fills, or a constant that stands in for a batch of any size, marks where data is fed.
bool IsFeedWithDefault(const Node& node, const NodeSet& pipeline) {
  if (!node.Is("PlaceholderWithDefault") || node.num_inputs() != 1) return false;
  const Shape shape = node.attr<Shape>("shape");
  const Node& fallback = *Origin(node.input(0)).node;
  const bool is_filler = fallback.Is("Const") || (fallback.Is("Fill") && fallback.input(0).constant() != nullptr);
  return pipeline[fallback] || (is_filler && shape.rank() > 1 && !shape.is_static());
}

// tf.random.normal scales and shifts the op's result.
Value EndOfScaling(Value value) {
  for (const absl::string_view step : {"Mul", "Add"}) {
    const Node* reader = value.sole_reader();
    if (reader != nullptr && reader->op().starts_with(std::string(step)) && reader->input(1).shape().rank() == 0) {
      value = reader->output();
    }
  }
  return value;
}

absl::StatusOr<Tensor> ParseElements(const std::string& text, DType dtype) {
  if (dtype == DType::kString) return Tensor::Vector<std::string>({text});
  std::vector<double> numbers;
  for (const absl::string_view word : absl::StrSplit(text, ',')) {
    double number = 0;
    bool flag = false;
    const bool is_number = absl::SimpleAtod(word, &number);
    if (SizeOf(dtype) == 0 ||
        (is_number ? IsInteger(dtype) && number != std::trunc(number) : !absl::SimpleAtob(word, &flag))) {
      return InvalidArgument("'%s' is not a value of type %s", word, ToString(dtype));
    }
    numbers.push_back(is_number ? number : flag);
  }
  return Tensor::Vector(numbers).CastTo(dtype);
}

}  // namespace

std::vector<const Node*> NormalizeEndpoints(Graph& graph) {
  const bool legacy = HasLegacyShapes(graph);
  std::multimap<int64_t, const Node*> returned;
  for (const Node* node : graph.nodes()) {
    if (node->Is("_Retval") && node->num_inputs() == 1) {
      returned.emplace(node->attr<int64_t>("index"), node);
      MakeIdentity(graph, *node, node->input(0), node->attr<DType>("T"));
    } else if (node->IsAnyOf({"Placeholder", "PlaceholderV2", "_Arg"})) {
      const DType dtype = node->attr<DType>(node->Is("_Arg") ? "T" : "dtype");
      Shape shape = node->attr<Shape>("shape");
      const bool is_unstated = legacy && IsPlaceholder(*node) && shape.rank() == 0 && dtype != DType::kString;
      if (is_unstated || !shape.has_rank()) shape = RecordedShape(node->output());
      graph.Redefine(*node, "Placeholder", {{"dtype", dtype}, {"shape", shape}});
      std::optional<int>& producer = graph.header().producer;
      if (shape.rank() == 0) producer = std::max(producer.value_or(0), kFirstProducerWithScalarShapes);
    }
  }
  std::vector<const Node*> results;
  for (const auto& [index, node] : returned) results.push_back(node);
  return results;
}

absl::Status SetValue(Graph& graph, Value target, const std::string& text) {
  const TensorType type = BestKnownType(target);
  ASSIGN_OR_RETURN(Tensor value, ParseElements(text, type.dtype));
  const int64_t size = type.shape.num_elements();
  if (size == value.size()) {
    value = value.Reshaped(type.shape.dims());
  } else if (value.size() == 1 && !type.shape.has_rank()) {
    value = value.Reshaped({});
  } else if (value.size() == 1 && size >= 0 && size < 1 << 24 && type.dtype != DType::kString) {
    value = Filled(type.dtype, type.shape.dims(), value.CastTo(DType::kDouble).data<double>()[0]);
  } else if (!Unify(type.shape, value.dims())) {
    return InvalidArgument("%d values do not fit its shape %s", value.size(), ToString(type.shape));
  }
  if (target.port != 0 || target.node->output_types().size() > 1)
    return InvalidArgument("only a node with one output can be set");
  MakeConst(graph, *target.node, std::move(value));
  return absl::OkStatus();
}

void UseDefaults(Graph& graph) {
  for (const Node* node : graph.nodes()) {
    if (node->Is("PlaceholderWithDefault") && node->num_inputs() == 1) {
      MakeIdentity(graph, *node, node->input(0), node->attr<DType>("dtype"));
    }
  }
}

absl::Status SetInputShape(Graph& graph, const Node& input, const Dims& dims) {
  const Shape declared = input.attr<Shape>("shape");
  if (declared.has_rank() && declared.rank() != dims.size()) {
    return InvalidArgument("%s has %d axes, but the input's shape is %s", ToString(dims), dims.size(),
                           ToString(declared));
  }
  Dims merged = dims;
  for (int axis = 0; axis < merged.size(); ++axis) {
    if (merged[axis] < 0) merged[axis] = declared.dim(axis);
  }
  graph.SetAttr(input, "shape", Shape(merged));
  return absl::OkStatus();
}

absl::StatusOr<const Node*> Feeds::Cut(Value value, const std::string& name) {
  const Node* placeholder = value.node;
  const int ports = IsPlaceholder(*value.node) ? 1 : static_cast<int>(value.node->output_types().size());
  if (ports > 0 && value.port >= ports && value.readers().empty()) {
    return InvalidArgument("%s has no output %d", value.node->label(), value.port);
  }
  if (!IsPlaceholder(*placeholder)) {
    const TensorType type = BestKnownType(value);
    if (type.dtype == DType::kUnknown) {
      return InvalidArgument("the type of '%s' cannot be told; choose another input with --inputs", value.name());
    }
    placeholder =
        &graph_.Add({value.node->name() + "/feed", "Placeholder", {{"dtype", type.dtype}, {"shape", type.shape}}});
    graph_.SetOutputTypes(*placeholder, {type});
    graph_.ReplaceUses(value, placeholder->output());
  }
  const std::string own = value.port == 0 ? value.node->name() : absl::StrCat(value.node->name(), "_", value.port);
  endpoints_.try_emplace(placeholder, Endpoint{name.empty() ? own : name, value.name()});
  return placeholder;
}

absl::Status Feeds::CutPipelines() {
  for (const Node* node : TopologicalOrder(graph_)) {
    const bool loads_data = node->IsAnyOf({"PyFunc", "EagerPyFunc"}) && node->num_inputs() == 0;
    const bool is_feed = IsFeedWithDefault(*node, pipeline_);
    if (!IsPipelineEnd(*node) && !loads_data && !is_feed) continue;
    std::set<int> ports;
    for (const Use& use : node->uses()) ports.insert(use.reader->input(use.index).port);
    for (const int port : ports) {
      ASSIGN_OR_RETURN(const Node* placeholder, Cut(node->output(port)));
      pipeline_[*placeholder] = !is_feed;
    }
  }
  return absl::OkStatus();
}

absl::Status Feeds::CutRandomSources() {
  const NodeSet before_layers = Ancestors(graph_, NodesWhere(graph_, IsLayerOp));
  const NodeSet from_feeds = Descendants(graph_, NodesWhere(graph_, IsPlaceholder));
  for (const Node* node : NodesWhere(graph_, IsRandom)) {
    if (!before_layers[*node] || from_feeds[*node] || node->output().shape().rank() < 2) continue;
    RETURN_IF_ERROR(Cut(EndOfScaling(node->output())).status());
  }
  return absl::OkStatus();
}

std::vector<Endpoint> Feeds::NameInputs() {
  std::vector<Endpoint> inputs;
  for (const Node* input : graph_.inputs()) {
    const auto found = endpoints_.find(input);
    inputs.push_back(found != endpoints_.end() ? found->second : Endpoint{input->name(), input->name()});
  }
  // Of two inputs that ask for one name, the one that always had it comes first.
  std::set<std::string> taken;
  for (const bool keeps_name : {true, false}) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      Endpoint& input = inputs[i];
      if ((input.name == input.source) != keeps_name) continue;
      if (taken.contains(input.name)) input.name = graph_.UniqueName(input.name);
      taken.insert(input.name);
      graph_.Rename(*graph_.inputs()[i], input.name);
    }
  }
  return inputs;
}

}  // namespace quantize::inference
