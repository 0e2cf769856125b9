// Op(Transpose(x), Transpose(y))  =>  Transpose(Op(x, y))
// Transpose(Transpose(x))         =>  Transpose(x), or x
//
// for elementwise ops, concatenation, splits, padding, slices, reductions, Squeeze and ExpandDims, whose axes and
// constants are reordered to match. A transpose into NHWC stays, since the layers after it want that layout, and so
// does one before a per-channel step along the new last axis.

#include <algorithm>

#include "passes/simplify/affine.h"
#include "passes/simplify/builders.h"
#include "passes/simplify/passes.h"
#include "passes/simplify/queries.h"
#include "rewriter/ops/ops.h"

namespace quantize::simplify {
namespace {

// Restages one node on the inputs of its transposes. Axis i of what the node reads is axis order[i] of the source.
class Sinker {
 public:
  Sinker(const Node& node, Ints order, Patch& patch) : node_(node), order_(std::move(order)), patch_(patch) {}

  Outcome Sink() {
    if (IsPerTensorFakeQuant(node_) || TraitsOf(node_).role == QuantRole::kElementwise) return Elementwise();
    if (node_.Is("ConcatV2")) return AlongAxis(node_.num_inputs() - 1, 0, node_.num_inputs() - 1);
    if (node_.Is("Split")) return AlongAxis(0, 1, 2);
    if (!Untranspose(0)) return Outcome::NoMatch();
    if (node_.Is("SplitV")) return AlongAxis(2, 0, 1);
    if (node_.IsAnyOf({"Pad", "PadV2", "MirrorPad"})) return Finish(ReorderInput(1, 2), order_);
    if (node_.Is("Tile")) return Finish(ReorderInput(1, 1), order_);
    if (node_.Is("Slice")) return Finish(ReorderInput(1, 1) && ReorderInput(2, 1), order_);
    if (node_.Is("StridedSlice")) return StridedSlice();
    if (node_.IsAnyOf({"Mean", "Sum", "Max", "Min"})) return Reduce();
    if (node_.Is("Squeeze")) return Squeeze();
    return node_.Is("ExpandDims") ? ExpandDims() : Outcome::NoMatch();
  }

 private:
  int rank() const { return static_cast<int>(order_.size()); }

  // Only a transpose, a constant, or a tensor whose elements stay in order is taken back to the source's layout.
  bool Untranspose(int index) {
    const Value input = node_.input(index);
    if (PermutationOf(input) == order_) {
      inputs_[index] = input.node->input(0);
      return true;
    }
    if (!input.shape().has_rank() || input.shape().rank() > rank()) return false;
    Dims dims = input.shape().dims();
    dims.insert(dims.begin(), rank() - dims.size(), 1);
    if (const Tensor* constant = input.constant()) {
      inputs_[index] = AddTranspose(patch_, input.dtype(), patch_.Const("operand", constant->Reshaped(dims)), back_);
      return true;
    }
    Ints long_axes = back_;
    std::erase_if(long_axes, [&](int64_t axis) { return dims[axis] == 1; });
    const auto open = std::count_if(dims.begin(), dims.end(), [](int64_t dim) { return dim <= 0; });
    if (!std::is_sorted(long_axes.begin(), long_axes.end()) || open > 1) return false;
    inputs_[index] = patch_.Reshape(input.dtype(), input, Permuted(dims, back_));
    return true;
  }

  void SetIndices(int index, const Ints& values) {
    const Tensor& old = *node_.input(index).constant();
    inputs_[index] = patch_.Const("reordered", Tensor::Of(old.dims(), values).CastTo(old.dtype()));
  }

  bool ReorderInput(int index, int width) {
    const std::optional<Ints> values = ConstantInts(node_.input(index));
    if (!values || std::ssize(*values) != rank() * width) return false;
    SetIndices(index, Permuted(*values, back_, width));
    return true;
  }

  // The order that is left once these axes of the source are gone.
  Ints OrderWithout(const Ints& removed) const {
    Ints kept = order_;
    std::erase_if(kept, [&](int64_t axis) { return std::count(removed.begin(), removed.end(), axis) > 0; });
    Ints order;
    for (const int64_t axis : kept) {
      order.push_back(std::count_if(kept.begin(), kept.end(), [&](int64_t other) { return other < axis; }));
    }
    return order;
  }

  Outcome Finish(bool possible, const Ints& order) {
    if (!possible) return Outcome::NoMatch();
    const Node& clone = *patch_.CloneWithInputs(node_, inputs_, attrs_).node;
    for (const int port : UsedPorts(node_)) {
      patch_.Replace(node_.output(port), AddTranspose(patch_, node_.output(port).dtype(), clone.output(port), order));
    }
    return Outcome::Rewritten();
  }

  Outcome Elementwise() {
    // These broadcast by rules of their own.
    if (IsBatchNorm(node_) || node_.IsAnyOf({"BiasAdd", "BiasAddV1", "Select"})) return Outcome::NoMatch();
    const std::optional<AffineStep> step = MatchAffineStep(node_);
    if (step && step->extent == AffineStep::Extent::kLastAxis) return Outcome::NoMatch();
    for (int index = 0; index < node_.num_inputs(); ++index) {
      if (node_.input(index).shape().rank() != 0 && !Untranspose(index)) return Outcome::NoMatch();
    }
    return Finish(true, order_);
  }

  Outcome AlongAxis(int axis_input, int first_data, int end_data) {
    const std::optional<Ints> axis = ConstantAxes(node_.input(axis_input), rank());
    if (!axis) return Outcome::NoMatch();
    for (int index = first_data; index < end_data; ++index) {
      if (!Untranspose(index)) return Outcome::NoMatch();
    }
    SetIndices(axis_input, Permuted(order_, *axis));
    return Finish(true, order_);
  }

  Outcome StridedSlice() {
    for (const char* mask : {"ellipsis_mask", "new_axis_mask", "shrink_axis_mask"}) {
      if (node_.attr<int64_t>(mask) != 0) return Outcome::NoMatch();
    }
    for (const char* mask : {"begin_mask", "end_mask"}) {
      int64_t bits = 0;
      for (int axis = 0; axis < rank(); ++axis) bits |= (node_.attr<int64_t>(mask) >> axis & 1) << order_[axis];
      attrs_[mask] = bits;
    }
    return Finish(ReorderInput(1, 1) && ReorderInput(2, 1) && ReorderInput(3, 1), order_);
  }

  Outcome Reduce() {
    const std::optional<Ints> axes = ConstantAxes(node_.input(1), rank());
    if (!axes) return Outcome::NoMatch();
    const Ints source_axes = Permuted(order_, *axes);
    SetIndices(1, source_axes);
    return Finish(true, node_.attr<bool>("keep_dims") ? order_ : OrderWithout(source_axes));
  }

  Outcome Squeeze() {
    const Ints source_axes = Permuted(order_, NormalizeAxes(node_.attr<Ints>("squeeze_dims"), rank()).value_or(Ints()));
    attrs_["squeeze_dims"] = source_axes;
    return Finish(!source_axes.empty(), OrderWithout(source_axes));
  }

  // The new axis keeps its neighbour, which is what turns a 1-D convolution's NCW into NHWC.
  Outcome ExpandDims() {
    const Ints axes = ConstantAxes(node_.input(1), rank() + 1).value_or(Ints());
    if (axes.size() != 1) return Outcome::NoMatch();
    const int64_t source_axis = axes[0] < rank() ? order_[axes[0]] : order_.back() + 1;
    Ints order = order_;
    for (int64_t& axis : order) axis += axis >= source_axis ? 1 : 0;
    order.insert(order.begin() + axes[0], source_axis);
    SetIndices(1, {source_axis});
    return Finish(true, order);
  }

  const Node& node_;
  const Ints order_;
  const Ints back_ = Inverse(order_);
  Patch& patch_;
  std::vector<Value> inputs_ = node_.inputs();
  Attrs attrs_;
};

Outcome SinkOrMerge(const Node& node, Patch& patch) {
  // StridedSlice has one bit of a 32-bit mask for each axis.
  constexpr size_t kMostAxes = 32;
  for (const Value input : node.inputs()) {
    const std::optional<Ints> order = PermutationOf(input);
    if (!order || order->size() < 2 || order->size() > kMostAxes || !input.node->control_inputs().empty()) continue;
    const std::optional<Ints> later = PermutationOf(node.output());
    if (later && later->size() == order->size()) {
      return ReplaceWith(patch, node,
                         AddTranspose(patch, input.dtype(), input.node->input(0), Permuted(*order, *later)));
    }
    if (*order != Ints{0, 2, 3, 1} && !UsedPorts(node).empty()) return Sinker(node, *order, patch).Sink();
  }
  return Outcome::NoMatch();
}

}  // namespace

absl::StatusOr<bool> SinkTransposes(Graph& graph, PassContext& context) {
  return ApplyRule(graph, context, SinkOrMerge);
}

}  // namespace quantize::simplify
