// TensorFlow 1.14 rejects an attribute that it does not know, even at its default. This pass removes those that later
// versions added, where they have no effect; otherwise the node stays as it is and the file needs TensorFlow 2.
//
// It also removes devices, colocations and recorded shapes, which describe a graph that no longer exists.

#include <algorithm>

#include "passes/portable/passes.h"
#include "passes/simplify/queries.h"
#include "rewriter/ops/ops.h"

namespace quantize::portable {
namespace {

struct NewAttr {
  std::vector<absl::string_view> ops;
  absl::string_view name;
  // Nothing if no value changes the result of an inference.
  std::optional<Attr> neutral;
};

std::vector<NewAttr> NewAttrs() {
  const std::vector<absl::string_view> quantizers = {"QuantizeV2", "Dequantize", "QuantizeAndDequantizeV2",
                                                     "QuantizeAndDequantizeV3"};
  const std::vector<absl::string_view> real_ffts = {"RFFT", "RFFT2D", "RFFT3D", "IRFFT", "IRFFT2D", "IRFFT3D"};
  return {
      {quantizers, "axis", int64_t{-1}},
      {quantizers, "narrow_range", false},
      {{"QuantizeV2"}, "ensure_minimum_range", 0.01f},
      {{"Dequantize"}, "dtype", DType::kFloat},
      {{"DepthwiseConv2dNative", "DepthwiseConv2dNativeBackpropInput", "MaxPool"}, "explicit_paddings", Ints()},
      {{"MatMul"}, "grad_a"},
      {{"MatMul"}, "grad_b"},
      {{"BatchMatMul", "BatchMatMulV2"}, "grad_x"},
      {{"BatchMatMul", "BatchMatMulV2"}, "grad_y"},
      {{"FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"}, "exponential_avg_factor", 1.0f},
      {{"Equal", "NotEqual"}, "incompatible_shape_error", true},
      {{"TopKV2"}, "Tk", DType::kInt32},
      {{"TopKV2"}, "index_type", DType::kInt32},
      {{"NonMaxSuppressionV2", "NonMaxSuppressionV3", "NonMaxSuppressionV4"}, "T_threshold", DType::kFloat},
      {{"GatherNd", "ScatterNd", "TensorScatterAdd", "TensorScatterSub", "TensorScatterUpdate"},
       "bad_indices_policy",
       std::string()},
      {real_ffts, "Treal", DType::kFloat},
      {real_ffts, "Tcomplex", DType::kComplex64},
      {{"TensorListSetItem"}, "resize_if_index_out_of_bounds", false},
      {{"TensorListGetItem"}, "Tshape", DType::kInt32},
      {{"ConcatOffset"}, "shape_type", DType::kInt32},
      {{"CTCGreedyDecoder", "CTCBeamSearchDecoder"}, "T", DType::kFloat},
      {{"CTCGreedyDecoder"}, "blank_index", int64_t{-1}},
  };
}

bool AlwaysBroadcast(const Shape& a, const Shape& b) {
  if (a.num_elements() == 1 || b.num_elements() == 1) return true;
  if (!a.has_rank() || !b.has_rank()) return false;
  for (int axis = -1; axis >= -std::min(a.rank(), b.rank()); --axis) {
    if (a.dim(axis) != 1 && b.dim(axis) != 1 && (a.dim(axis) != b.dim(axis) || a.dim(axis) == kUnknownDim))
      return false;
  }
  return true;
}

bool HasNoEffect(const Node& node, const NewAttr& attr, const Attr& value) {
  if (!attr.neutral || value == *attr.neutral) return true;
  if (attr.name == "exponential_avg_factor") return simplify::UsedPorts(node) == std::vector{0};
  return attr.name == "incompatible_shape_error" && AlwaysBroadcast(node.input(0).shape(), node.input(1).shape());
}

}  // namespace

absl::StatusOr<bool> StripAttributes(Graph& graph, PassContext& context) {
  const std::vector<NewAttr> new_attrs = NewAttrs();
  bool changed = false;
  for (const Node* node : graph.nodes()) {
    const size_t count = node->attrs().size();
    for (const NewAttr& attr : new_attrs) {
      const auto found = node->attrs().find(attr.name);
      if (found == node->attrs().end() || std::count(attr.ops.begin(), attr.ops.end(), node->op()) == 0) continue;
      if (HasNoEffect(*node, attr, found->second)) {
        graph.EraseAttr(*node, attr.name);
      } else {
        context.declined.push_back({context.current_pass, node->name(),
                                    absl::StrCat("it needs '", attr.name, "', which TensorFlow 1.14 lacks")});
      }
    }
    graph.EraseAttr(*node, "_class");
    // They are all that is known of the results of an unknown op.
    if (TraitsOf(*node).known) graph.EraseAttr(*node, "_output_shapes");
    changed |= node->attrs().size() != count || !node->info().device.empty();
    graph.SetDevice(*node, "");
  }
  return changed;
}

}  // namespace quantize::portable
