#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "rewriter/graph/limits.h"
#include "rewriter/graph/loop_ops.h"
#include "rewriter/graph/traversal.h"
#include "rewriter/ops/partial_values.h"
#include "rewriter/ops/registry.h"
#include "rewriter/ops/shapes.h"

namespace quantize {
namespace {

using Types = std::vector<TensorType>;

// The type of a value as the ops that read it state it, else `guess` unless one of them rules that out.
DType TypeByReaders(Value value, DType guess) {
  for (const Use& use : value.node->uses()) {
    const Node& reader = *use.reader;
    const ops::RegisteredOp* op = ops::FindOp(reader.op());
    if (op == nullptr || reader.input(use.index) != value) continue;
    const bool has_main_type = op->signature.HasMainType(use.index, reader.num_inputs());
    const DType stated = reader.attr<DType>(reader.Is("Cast") ? "SrcT" : "T");
    if (stated != DType::kUnknown && (has_main_type || reader.Is("Identity"))) return WithoutRef(stated);
    if (!op->signature.Accepts(use.index, reader.num_inputs(), guess)) guess = DType::kUnknown;
  }
  return guess;
}

// "BatchDatasetV2" gives "BatchDataset".
absl::string_view WithoutVersion(absl::string_view op) {
  const bool has_version = op.size() > 2 && op[op.size() - 2] == 'V' && absl::ascii_isdigit(op.back());
  return has_version ? op.substr(0, op.size() - 2) : op;
}

// "T" alone says nothing of a result: it is the type of the input in ops such as IsNan and ScalarSummary.
Types TypesOfUnknownOp(const Node& node) {
  // The attributes of datasets and iterators describe their elements, not the handles that they give.
  if (absl::EndsWith(WithoutVersion(node.op()), "Dataset")) return {{DType::kVariant, Shape::Scalar()}};
  if (absl::EndsWith(WithoutVersion(node.op()), "Iterator")) return {{DType::kResource, Shape::Scalar()}};
  std::vector<DType> dtypes;
  for (const char* name : {"Tout", "output_types", "Toutputs", "Toutput_types"}) {
    if (dtypes.empty()) dtypes = node.attr<std::vector<DType>>(name);
  }
  const auto shapes = node.attr<std::vector<Shape>>("_output_shapes", node.attr<std::vector<Shape>>("output_shapes"));
  size_t count = std::max({dtypes.size(), shapes.size(), size_t{1}});
  for (const Use& use : node.uses()) count = std::max<size_t>(count, use.reader->input(use.index).port + 1);
  if (dtypes.empty() && count == 1) dtypes = {node.attr<DType>("out_type", node.attr<DType>("dtype"))};
  // A port number comes from the file, and an op with more outputs than this is a mistake in it.
  Types types(std::min<size_t>(count, limits::kNodeOutputs));
  for (int port = 0; port < static_cast<int>(types.size()); ++port) {
    const DType guess = dtypes.size() == count ? WithoutRef(dtypes[port]) : DType::kUnknown;
    types[port].dtype = guess != DType::kUnknown && count > 1 ? guess : TypeByReaders(node.output(port), guess);
    if (shapes.size() == count) types[port].shape = shapes[port];
  }
  return types;
}

absl::StatusOr<Types> TypesOf(const Graph& graph, const Node& node) {
  const ops::RegisteredOp* op = ops::FindOp(node.op());
  if (op == nullptr) return TypesOfUnknownOp(node);
  ops::Call call(node, graph.header().producer.value_or(0));
  absl::Status status = op->signature.Apply(call);
  if (status.ok()) status = op->def.function(call);
  if (!status.ok()) return At(node.label(), status);
  ops::InferElements(op->def, call);
  return std::move(call.output_types());
}

// For a node that fails where it may never run.
Types TypesWithoutShapes(const Node& node) {
  Types types = TypesOfUnknownOp(node);
  for (TensorType& type : types) type.shape = Shape();
  return types;
}

// Whether a node runs only if some Switch lets it. Shapes may rule out a branch that the condition never takes.
bool IsConditional(const Node& node, const NodeSet& conditional) {
  if (node.IsAnyOf({"Switch", "RefSwitch"})) return true;
  if (IsMerge(node) || node.IsAnyOf({"Exit", "RefExit"})) return false;
  const auto is_conditional = [&](const Node* source) { return conditional[*source]; };
  const std::vector<const Node*> sources = NodesOf(node.inputs());
  return std::any_of(sources.begin(), sources.end(), is_conditional) ||
         std::any_of(node.control_inputs().begin(), node.control_inputs().end(), is_conditional);
}

// Sweeps the graph until the types in its loops have settled. A loop's Merge starts from the type that enters, and
// then only ever grows more general.
class Inference {
 public:
  explicit Inference(Graph& graph)
      : graph_(graph), order_(TopologicalOrder(graph)), stale_(graph, true), conditional_(graph), errors_(graph) {}

  absl::Status Run() {
    for (const Node* node : order_) {
      graph_.SetOutputTypes(*node, {});
      conditional_[*node] = IsConditional(*node, conditional_);
    }
    for (bool again = true; again;) {
      again = false;
      for (const Node* node : order_) {
        if (std::exchange(stale_[*node], false) && Update(*node)) again |= IsNextIteration(*node);
      }
    }
    for (const Node* node : order_) {
      if (!conditional_[*node]) RETURN_IF_ERROR(errors_[*node]);
    }
    return absl::OkStatus();
  }

 private:
  // Returns whether the node's types changed.
  bool Update(const Node& node) {
    absl::StatusOr<Types> inferred = TypesOf(graph_, node);
    errors_[node] = inferred.status();
    Types types = inferred.ok() ? *std::move(inferred) : TypesWithoutShapes(node);
    const Types& before = node.output_types();
    if (IsMerge(node) && !before.empty()) types[0] = ops::GeneralizeTypes(before[0], types[0]);
    if (std::equal(types.begin(), types.end(), before.begin(), before.end(), ops::SameType)) return false;
    graph_.SetOutputTypes(node, std::move(types));
    for (const Use& use : node.uses()) stale_[*use.reader] = true;
    return true;
  }

  Graph& graph_;
  const std::vector<const Node*> order_;
  NodeSet stale_;
  NodeSet conditional_;
  NodeMap<absl::Status> errors_;
};

}  // namespace

absl::Status InferNodeTypes(Graph& graph, const Node& node) {
  ASSIGN_OR_RETURN(Types types, TypesOf(graph, node));
  graph.SetOutputTypes(node, std::move(types));
  return absl::OkStatus();
}

absl::Status InferTypes(Graph& graph) { return Inference(graph).Run(); }

}  // namespace quantize
