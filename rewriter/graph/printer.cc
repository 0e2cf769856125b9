#include "rewriter/graph/printer.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "rewriter/graph/traversal.h"

namespace quantize {
namespace {

constexpr int64_t kMostElementsInFull = 8;
constexpr int64_t kLeadingElements = 4;

std::string Print(const OpaqueAttr& value) { return absl::StrFormat("<%d bytes>", value.serialized.size()); }
std::string Print(int64_t value) { return absl::StrCat(value); }
std::string Print(float value) { return absl::StrFormat("%.6g", value); }
std::string Print(bool value) { return value ? "true" : "false"; }
std::string Print(const std::string& value) { return absl::StrCat("\"", absl::CEscape(value), "\""); }
std::string Print(DType value) { return ToString(value); }
std::string Print(const Shape& value) { return ToString(value); }
std::string Print(const Tensor& value) { return ToString(value); }
std::string Print(const FunctionRef& value) { return "@" + value.name; }

template <class T>
std::string Join(const std::vector<T>& values) {
  return absl::StrJoin(values, ",", [](std::string* out, const T& value) { out->append(Print(value)); });
}

template <class T>
std::string Print(const std::vector<T>& values) {
  return "[" + Join(values) + "]";
}

std::string JoinElements(const Tensor& tensor) {
  if (tensor.dtype() == DType::kString) {
    return Join(std::vector(tensor.values<std::string>().begin(), tensor.values<std::string>().end()));
  }
  return IsFloating(tensor.dtype()) ? Join(tensor.ToFloats()) : Join(tensor.ToInts());
}

std::string Statistics(const std::vector<float>& values) {
  const auto [low, high] = std::minmax_element(values.begin(), values.end());
  const double mean = std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
  return absl::StrFormat(" min=%.6g max=%.6g mean=%.5g", *low, *high, mean);
}

}  // namespace

std::string ToString(const Tensor& tensor) {
  const std::string type = ToString(tensor.dtype()) + ToString(tensor.dims());
  if (tensor.size() <= kMostElementsInFull) return absl::StrCat(type, "(", JoinElements(tensor), ")");
  return absl::StrCat(type, "(", JoinElements(tensor.Reshaped({tensor.size()}).Rows(0, kLeadingElements)), ",...",
                      tensor.dtype() == DType::kString ? "" : Statistics(tensor.ToFloats()), ")");
}

std::string ToString(const Attr& attr) {
  return std::visit([](const auto& value) { return Print(value); }, attr);
}

std::string PrintNode(const Node& node) {
  const Tensor* constant = node.output().constant();
  std::vector<std::string> inputs;
  if (constant != nullptr) inputs.push_back(ToString(*constant));
  for (const Value input : node.inputs()) inputs.push_back(input.name());
  for (const Node* control : node.control_inputs()) inputs.push_back("^" + control->name());
  std::sort(inputs.end() - static_cast<int>(node.control_inputs().size()), inputs.end());
  std::string line = absl::StrCat(node.name(), " = ", node.op(), "(", absl::StrJoin(inputs, ", "), ")");

  std::vector<std::string> attrs;
  for (const auto& [name, value] : node.attrs()) {
    if (constant == nullptr || (name != "value" && name != "dtype")) attrs.push_back(name + "=" + ToString(value));
  }
  if (!attrs.empty()) absl::StrAppend(&line, " {", absl::StrJoin(attrs, ", "), "}");
  if (!node.info().device.empty()) absl::StrAppend(&line, " on ", node.info().device);
  if (constant == nullptr && !node.output_types().empty()) {
    const auto append_type = [](std::string* out, const TensorType& type) { out->append(ToString(type)); };
    absl::StrAppend(&line, " -> ", absl::StrJoin(node.output_types(), ", ", append_type));
  }
  return line;
}

std::string PrintGraph(const Graph& graph) {
  std::vector<const Node*> by_name = graph.nodes();
  std::sort(by_name.begin(), by_name.end(), [](const Node* a, const Node* b) { return a->name() < b->name(); });
  std::vector<const Node*> roots = graph.inputs();
  for (const Output& output : graph.outputs()) roots.push_back(output.value.node);
  roots.append_range(by_name);

  std::string text;
  for (const Node* input : graph.inputs()) absl::StrAppend(&text, "input ", input->name(), "\n");
  for (const Output& output : graph.outputs()) {
    const bool agrees = SplitValueName(output.name) == SplitValueName(output.value.name());
    absl::StrAppend(&text, "output ", output.name, agrees ? "" : " = " + output.value.name(), "\n");
  }
  for (const Node* node : AncestorsInOrder(graph, roots)) absl::StrAppend(&text, PrintNode(*node), "\n");
  for (const auto& function : graph.header().functions) {
    absl::StrAppend(&text, "function ", function->name, " of ", function->nodes.size(), " nodes\n");
  }
  return text;
}

}  // namespace quantize
