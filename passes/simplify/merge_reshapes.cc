// Reshape(Squeeze(x), shape)  =>  Reshape(x, shape)        and likewise after Reshape or ExpandDims
// ExpandDims(Squeeze(x))      =>  x                        for any two of the three that restore the shape of x

#include "passes/simplify/builders.h"
#include "passes/simplify/passes.h"
#include "passes/simplify/queries.h"

namespace quantize::simplify {
namespace {

Outcome Merge(const Node& node, Patch& patch) {
  if (!IsReshaping(node) || !IsReshaping(*node.input(0).node)) return Outcome::NoMatch();
  const Node& first = *node.input(0).node;
  if (!first.control_inputs().empty() || !node.control_inputs().empty()) return Outcome::NoMatch();
  const Value x = first.input(0);
  // Squeeze and ExpandDims keep unknown sizes in their order, however many there are.
  const bool keeps_sizes = !node.Is("Reshape") && !first.Is("Reshape") && x.shape().has_rank();
  if (keeps_sizes ? x.shape() == node.output().shape() : HaveSameShape(x, node.output())) {
    return ReplaceWith(patch, node, x);
  }
  return node.Is("Reshape") ? ReplaceWith(patch, node, CloneOnto(patch, node, x)) : Outcome::NoMatch();
}

}  // namespace

absl::StatusOr<bool> MergeReshapes(Graph& graph, PassContext& context) { return ApplyRule(graph, context, Merge); }

}  // namespace quantize::simplify
