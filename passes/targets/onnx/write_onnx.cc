#include "passes/targets/onnx/write_onnx.h"

#include <algorithm>

#include "absl/strings/str_split.h"
#include "passes/quantize/placement.h"
#include "passes/targets/input_ranks.h"
#include "passes/targets/onnx/translation.h"
#include "passes/targets/refusals.h"

namespace quantize {
namespace onnx {
namespace {

absl::flat_hash_map<absl::string_view, OpRule> RulesByOp() {
  absl::flat_hash_map<absl::string_view, OpRule> rules;
  for (const auto family :
       {ElementwiseRules, ReductionRules, ShapeRules, SlicingRules, LayerRules, ImageRules, QuantizerRules}) {
    for (const OpRule& rule : family()) {
      for (const absl::string_view op : absl::StrSplit(rule.ops, ' ')) rules.emplace(op, rule);
    }
  }
  return rules;
}

bool Accepts(Takes takes, DType dtype) {
  if (takes == Takes::kFloat) return dtype == DType::kFloat || dtype == DType::kHalf;
  return takes == Takes::kAny || (dtype != DType::kBool && dtype != DType::kBfloat16);
}

bool IsTyped(Value value) { return value.shape().has_rank() && value.dtype() != DType::kUnknown; }

absl::Status CheckTypes(const Node& node, Takes takes) {
  if (!IsTyped(node.output())) return Unsupported("the rank of its result is not known; give --input-shape");
  std::vector<Value> values = node.inputs();
  values.push_back(node.output());
  for (const Value value : values) {
    if (!CanStore(value.dtype()) || (value == node.input(0) && !Accepts(takes, value.dtype()))) {
      return Unsupported("it computes with the type %s", ToString(value.dtype()));
    }
  }
  return absl::OkStatus();
}

Names InterfaceNames(const Graph& graph) {
  Names names;
  for (const Node* input : graph.inputs()) names.push_back(input->name());
  for (const Output& output : graph.outputs()) names.push_back(output.name);
  return names;
}

class ModelWriter {
 public:
  ModelWriter(const Graph& graph, const WriteOptions& options, PassContext& context)
      : graph_(graph), out_(InterfaceNames(graph), options, context) {}

  absl::StatusOr<std::string> Write() && {
    for (const Node* input : graph_.inputs()) {
      Refuse(*input, CheckTypes(*input, Takes::kAny));
      RETURN_IF_ERROR(AddInput(*input));
    }
    for (const Node* node : AncestorsInOrder(graph_, NodesOf(graph_.output_values()))) Visit(*node);
    Names results;
    for (const Output& output : graph_.outputs()) results.push_back(AddOutput(output));
    RETURN_IF_ERROR(refusals_.ToStatus(Target::kOnnx));
    std::move(out_).Finish(results, file_);
    return SerializeFile(file_);
  }

 private:
  void Refuse(const Node& node, const absl::Status& status) {
    if (!status.ok()) refusals_.Add(node, status.message());
  }

  void DeclareCodes(Port& port, const Grid& grid) {
    port.type.dtype = DType::kUint8;
    file_.metadata[port.name + kScaleKey] = absl::StrFormat("%.9g", grid.scale);
    file_.metadata[port.name + kZeroPointKey] = absl::StrCat(grid.zero_point);
  }

  absl::Status AddInput(const Node& input) {
    out_.SetScope(input.name());
    Port& port = file_.inputs.emplace_back(Port{input.name(), input.output().type()});
    const Ints order = PlainOrder(port.type.shape.rank());
    // Runtimes take axes of one name to be of one size, which those of two inputs need not be.
    for (int axis = 0; axis < port.type.shape.rank(); ++axis) {
      if (port.type.shape.dim(axis) != kUnknownDim) continue;
      port.axis_names[axis] = axis == 0 && file_.inputs.size() == 1 ? "batch" : absl::StrCat(port.name, "_axis_", axis);
    }
    const Node* quantizer = out_.options().integer_io ? InputQuantizer(input.output()) : nullptr;
    if (quantizer == nullptr) return out_.Set(input.output(), port.name);
    const Grid grid = GridsOf(*quantizer)->front();
    DeclareCodes(port, grid);
    return out_.Set(input.output(), out_.Dequantize(port.name, order, {grid.scale, grid.zero_point}));
  }

  void Visit(const Node& node) {
    if (out_.Has(node.output()) || IsStored(node)) return;
    const auto rule = rules_.find(node.op());
    if (rule == rules_.end()) return refusals_.AddUnknownOp(node);
    // What has no type comes from a node that was refused.
    if (!std::all_of(node.inputs().begin(), node.inputs().end(), IsTyped)) return;
    out_.SetScope(node.name());
    Refuse(node, Translate(node, rule->second));
  }

  absl::Status Translate(const Node& node, const OpRule& rule) {
    RETURN_IF_ERROR(CheckTypes(node, rule.takes));
    RETURN_IF_ERROR(rule.translate(out_, node));
    const Value source = SelectedFrom(node);
    for (int port = 0; source && out_.Has(source) && port < std::ssize(node.output_types()); ++port) {
      const Value result = node.output(port);
      RETURN_IF_ERROR(out_.Set(result, out_.OnGrid(out_.Get(result), out_.Get(source).grid)));
    }
    return absl::OkStatus();
  }

  Name AddOutput(const Output& output) {
    out_.SetScope(output.name);
    Port& port = file_.outputs.emplace_back(Port{output.name, output.value.type()});
    if (IsStored(*output.value.node)) Refuse(*output.value.node, CheckTypes(*output.value.node, Takes::kAny));
    const Held result = out_.Get(output.value, PlainOrder(port.type.shape.rank()));
    if (!out_.options().integer_io || !result.grid) return result.name;
    DeclareCodes(port, *result.grid);
    return out_.CodesOf(result);
  }

  const Graph& graph_;
  const absl::flat_hash_map<absl::string_view, OpRule> rules_ = RulesByOp();
  Translation out_;
  File file_;
  Refusals refusals_;
};

}  // namespace
}  // namespace onnx

absl::StatusOr<std::string> WriteOnnx(Graph& graph, const WriteOptions& options, PassContext& context) {
  RETURN_IF_ERROR(DeduceInputRanks(graph));
  return onnx::ModelWriter(graph, options, context).Write();
}

}  // namespace quantize
