// Identity(x)  =>  x
//
// and likewise IdentityN, StopGradient, Snapshot, CheckNumerics, a Cast, Reshape, Transpose, Pad, Tile, Slice or pool
// that changes nothing, x * 1, x + 0, and a concatenation or sum of one tensor. A node stays if it waits for a control
// edge, if it lets control edges hang on one side of a Switch, or if it takes a snapshot of a variable. An output of
// the graph keeps its name in Graph::outputs().

#include <algorithm>

#include "passes/simplify/affine.h"
#include "passes/simplify/passes.h"
#include "passes/simplify/queries.h"

namespace quantize::simplify {
namespace {

bool KeepsStaticShape(const Node& node) {
  return node.output().shape().is_static() && node.output().shape() == node.input(0).shape();
}

bool IsWholeSlice(const Node& node) {
  if (KeepsStaticShape(node)) return true;
  const std::optional<Ints> sizes = ConstantInts(node.input(2));
  if (!sizes || !AllEqual(ConstantInts(node.input(1)), 0)) return false;
  int axis = 0;
  return std::all_of(sizes->begin(), sizes->end(),
                     [&](int64_t size) { return node.input(0).shape().dim(axis++) == size || size == -1; });
}

bool IsSinglePixelPool(const Node& node) {
  return AllEqual(node.attr<Ints>("ksize", {0}), 1) && AllEqual(node.attr<Ints>("strides", {0}), 1) &&
         AllEqual(node.attr<Ints>("explicit_paddings"), 0);
}

bool ReturnsFirstInput(const Node& node) {
  const Value x = node.input(0);
  if (node.IsAnyOf({"Identity", "StopGradient", "PreventGradient", "Snapshot", "CheckNumerics", "CheckNumericsV2"})) {
    return true;
  }
  if (node.Is("Cast")) return x.dtype() != DType::kUnknown && x.dtype() == node.output().dtype();
  if (node.Is("EnsureShape")) return x.shape() == node.output().shape();
  if (IsReshaping(node)) return HaveSameShape(x, node.output());
  if (node.IsAnyOf({"Pad", "PadV2", "MirrorPad"})) return AllEqual(ConstantInts(node.input(1)), 0);
  if (node.Is("Tile")) return AllEqual(ConstantInts(node.input(1)), 1);
  if (node.Is("Slice")) return IsWholeSlice(node);
  if (node.Is("StridedSlice")) return KeepsStaticShape(node) && AllEqual(ConstantInts(node.input(3)), 1);
  if (node.Is("BroadcastTo")) return KeepsStaticShape(node);
  if (node.IsAnyOf({"MaxPool", "AvgPool"})) return IsSinglePixelPool(node);
  if (node.Is("ConcatV2")) return node.num_inputs() == 2;
  if (node.Is("AddN")) return node.num_inputs() == 1;
  const std::optional<Ints> permutation = PermutationOf(node.output());
  return permutation && IsIdentityPermutation(*permutation);
}

// The input that each output repeats; empty if the node does more than that.
std::vector<Value> ForwardedValues(const Node& node) {
  if (node.Is("IdentityN")) return node.inputs();
  if (node.num_inputs() > 0 && ReturnsFirstInput(node)) return {node.input(0)};
  const std::optional<AffineStep> step = MatchAffineStep(node);
  if (step && !step->affine.scales() && !step->affine.shifts()) return {step->input};
  return {};
}

Outcome Bypass(const Node& node, Patch& patch) {
  const std::vector<Value> sources = ForwardedValues(node);
  if (sources.empty()) return Outcome::NoMatch();
  if (!node.control_inputs().empty()) return Outcome::Decline("it waits for a control edge");
  for (const Value source : sources) {
    if (IsSwitch(*source.node) && !node.control_outputs().empty()) return Outcome::Decline("it anchors a branch");
    if (source.node->IsAnyOf({"Variable", "VariableV2", "Assign", "RefSwitch", "RefEnter"})) {
      return Outcome::Decline("it takes a snapshot of a variable");
    }
  }
  if (sources.size() > 1 && !node.control_outputs().empty()) return Outcome::Decline("other nodes wait for it");
  for (int port = 0; port < std::ssize(sources); ++port) patch.Replace(node.output(port), sources[port]);
  return Outcome::Rewritten();
}

}  // namespace

absl::StatusOr<bool> RemoveIdentity(Graph& graph, PassContext& context) { return ApplyRule(graph, context, Bypass); }

}  // namespace quantize::simplify
