// Op(Const, ...)                    =>  Const               for a pure op that we can evaluate
// Op(x, sizes computed from Shape)  =>  Op(x, Const)        if shape inference knows all the sizes
// Reshape(x, computed shape)        =>  Reshape(x, Const)   with -1, if it knows all but one
//
// A learned quantizer is never evaluated, so neither is what follows it. A result that is much larger than its inputs
// is left to run time. Constants stay in the loop and branch of what they replace.

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "passes/simplify/passes.h"
#include "passes/simplify/queries.h"
#include "passes/simplify/scopes.h"
#include "passes/simplify/simplify.h"
#include "rewriter/graph/limits.h"
#include "rewriter/graph/matcher.h"
#include "rewriter/ops/ops.h"

namespace quantize::simplify {
namespace {

// Sizes and axes, which other passes need as constants, are folded in a graph of any size.
constexpr int64_t kAlwaysFoldedBytes = 1024;

// Whether the target of a Reshape starts with Shape(x)[0] of its own input x.
bool KeepsBatch(const Node& reshape) {
  const Node& target = *reshape.input(1).node;
  const Value x = reshape.input(0);
  const Pattern first_size =
      m::Op({"StridedSlice"}, {m::Op({"Shape"}, {m::Same(&x)}), m::ScalarNear(0), m::ScalarNear(1), m::ScalarNear(1)});
  return target.Is("Pack") && first_size.Matches(target.input(0)) && target.input(0).shape().rank() == 0;
}

// Flattening is often spelled [batch, -1], where shape inference sees two unknown sizes.
Dims SizesAfterReshape(const Node& reshape) {
  Dims dims = reshape.output().shape().dims();
  const Dims& source = reshape.input(0).shape().dims();
  if (dims.empty() || source.empty() || !KeepsBatch(reshape)) return dims;
  const auto open = std::find(dims.begin() + 1, dims.end(), kUnknownDim);
  if (open == dims.end()) return dims;
  *open = 1;
  const int64_t sample_size = NumElements({source.begin() + 1, source.end()});
  const int64_t known_part = NumElements({dims.begin() + 1, dims.end()});
  *open = sample_size > 0 && known_part > 0 && sample_size % known_part == 0 ? sample_size / known_part : kUnknownDim;
  return dims;
}

std::optional<Tensor> KnownReshapeTarget(const Node& reshape) {
  const Shape& shape = reshape.output().shape();
  const Dims dims = SizesAfterReshape(reshape);
  // -1 cannot be worked out beside a size of zero.
  const auto open = std::count_if(dims.begin(), dims.end(), [](int64_t dim) { return dim <= 0; });
  if (!shape.has_rank() || open > 1 || !IsInteger(reshape.input(1).dtype())) return std::nullopt;
  return Tensor::Vector(dims).CastTo(reshape.input(1).dtype());
}

// Returns whether it replaced an input.
absl::StatusOr<bool> FoldSizes(Graph& graph, const Scopes& scopes, const Node& node) {
  if (TraitsOf(node).control_flow) return false;
  bool changed = false;
  for (int index = 0; index < node.num_inputs(); ++index) {
    if (node.input(index).constant() != nullptr) continue;
    std::optional<Tensor> known = KnownTensor(node.input(index));
    if (!known && node.Is("Reshape") && index == 1) known = KnownReshapeTarget(node);
    if (!known || !scopes.CanDetach(node, index)) continue;
    Patch patch(node);
    patch.SetInput(node, index, patch.Const("sizes", *std::move(known)));
    RETURN_IF_ERROR(ApplyPatch(graph, std::move(patch)));
    changed = true;
  }
  return changed;
}

bool IsFoldable(const Node& node) {
  return node.num_inputs() > 0 &&
         std::all_of(node.inputs().begin(), node.inputs().end(), [](Value x) { return x.constant() != nullptr; }) &&
         IsPure(node) && TraitsOf(node).evaluable && !IsFakeQuant(node) && !IsQuantizeAndDequantize(node) &&
         !UsedPorts(node).empty();
}

// `room` is how many bytes the graph's constants may still grow by.
Outcome FoldNode(const Node& node, Patch& patch, int64_t& room) {
  if (!IsFoldable(node)) return Outcome::NoMatch();
  std::vector<Tensor> inputs;
  std::vector<const Node*> anchors = node.control_inputs();
  int64_t most_elements = limits::kFoldedGrowth;
  int64_t growth = 0;
  absl::flat_hash_set<Value> distinct;
  for (const Value input : node.inputs()) {
    const Tensor& tensor = inputs.emplace_back(*input.constant());
    if (distinct.insert(input).second) most_elements += tensor.size();
    if (input.sole_reader() == &node) growth -= static_cast<int64_t>(tensor.byte_size());
    anchors.append_range(input.node->control_inputs());
  }
  const Outcome too_large = Outcome::Decline("its result is much larger than its inputs");
  for (const TensorType& type : node.output_types()) {
    if (type.dtype == DType::kResource || type.dtype == DType::kVariant) return Outcome::NoMatch();
    if (type.shape.num_elements() > most_elements) return too_large;
    growth += std::max<int64_t>(type.shape.num_elements(), 0) * static_cast<int64_t>(SizeOf(type.dtype));
  }
  if (growth > std::max<int64_t>(room, kAlwaysFoldedBytes))
    return Outcome::Decline("the constants would outgrow a graph file");
  const absl::StatusOr<std::vector<Tensor>> results = Evaluate(node, inputs);
  if (!results.ok()) return Outcome::Decline(std::string(results.status().message()));
  for (const int port : UsedPorts(node)) {
    if (port >= std::ssize(*results)) return Outcome::NoMatch();
    if ((*results)[port].size() > most_elements) return too_large;
    const Value constant = patch.Const("folded", (*results)[port]);
    for (const Node* anchor : anchors) patch.AddControlEdge(*anchor, *constant.node);
    patch.Replace(node.output(port), constant);
  }
  room -= growth;
  return Outcome::Rewritten();
}

}  // namespace

// Types are brought up to date along the way, so that what one folded size reveals is used in the same sweep.
absl::StatusOr<bool> FoldConstants(Graph& graph, PassContext& context) {
  const Scopes scopes(graph);
  int64_t room = limits::kFoldedBytes - ConstantBytes(graph);
  bool changed = false;
  for (const Node* node : TopologicalOrder(graph)) {
    if (node->is_removed()) continue;
    if (changed && IsPure(*node)) RETURN_IF_ERROR(InferNodeTypes(graph, *node));
    ASSIGN_OR_RETURN(const bool folded_sizes, FoldSizes(graph, scopes, *node));
    Patch patch(*node);
    Outcome outcome = FoldNode(*node, patch, room);
    if (outcome.rewritten) {
      RETURN_IF_ERROR(ApplyPatch(graph, std::move(patch)));
    } else if (!outcome.reason.empty()) {
      context.declined.push_back({context.current_pass, node->name(), std::move(outcome.reason)});
    }
    if (folded_sizes && !node->is_removed()) RETURN_IF_ERROR(InferNodeTypes(graph, *node));
    changed = changed || folded_sizes || outcome.rewritten;
  }
  return changed;
}

}  // namespace quantize::simplify
