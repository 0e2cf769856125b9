#include "passes/simplify/simplify.h"

#include "passes/simplify/passes.h"

namespace quantize {

std::span<const Pass> SimplifyPasses() {
  using namespace simplify;  // NOLINT(google-build-using-namespace)
  // A pass that recognizes a pattern comes before those that would move parts of it.
  static constexpr Pass kPasses[] = {
      {"hoist_constants", "Lets loops and branches read their constants directly", HoistConstants},
      {"prune_control_edges", "Removes control edges that change nothing", PruneControlEdges},
      {"remove_identity", "Removes nodes that return their input", RemoveIdentity},
      {"fold_constants", "Computes what depends on constants and known shapes alone", FoldConstants},
      {"merge_duplicates", "Keeps one of several nodes that compute the same", MergeDuplicates},
      {"canonical_fake_quant", "Spells QuantizeAndDequantize as FakeQuant", CanonicalFakeQuant},
      {"canonical_dilation", "Turns SpaceToBatchND around a convolution into its dilations", CanonicalDilation},
      {"canonical_leaky_relu", "Gives leaky and parametric ReLU one spelling each", CanonicalLeakyRelu},
      {"canonical_clamps", "Spells clamps as Relu, Relu6 or ClipByValue", CanonicalClamps},
      {"canonical_variance", "Spells the variance of tf.nn.moments as one mean of squares", CanonicalVariance},
      {"canonical_normalization", "Separates gamma and beta from a layer norm", CanonicalNormalization},
      {"to_nhwc", "Makes NCHW nodes NHWC, between transposes", ToNhwc},
      {"expand_einsum", "Spells Einsum as a matrix product", ExpandEinsum},
      {"canonical_matmul", "Spells a product with constant weights as a plain MatMul", CanonicalMatMul},
      {"expand_transposed_conv", "Spells a transposed convolution as Conv2D and DepthToSpace", ExpandTransposedConv},
      {"sink_transposes", "Moves transposes towards the outputs until they cancel", SinkTransposes},
      {"merge_reshapes", "Joins consecutive changes of shape", MergeReshapes},
      {"canonical_weights", "Applies rearrangements of a layer's weights to the stored tensor", CanonicalWeights},
      {"fold_batch_norm", "Folds BatchNorm and other affine steps into the layer before them", FoldBatchNorm},
      {"hoist_clamps", "Moves a clamp up to the layer that it activates", HoistClamps},
      {"expand_grouped_conv", "Spells a grouped convolution as a depthwise one, or one per group", ExpandGroupedConv},
      {"hoist_through_concat", "Moves a bias, scale or clamp from a concatenation to its layers", HoistThroughConcat},
      {"canonical_affine", "Spells a per-channel affine step as Mul and BiasAdd", CanonicalAffine},
      {"absorb_affine", "Folds an affine step into the layer after it", AbsorbAffine},
      {"canonical_padding", "Spells a convolution's padding as SAME, or else as Pad", CanonicalPadding},
  };
  return kPasses;
}

absl::Status Simplify(Graph& graph, PassContext& context) {
  return RunPassesToFixpoint(SimplifyPasses(), graph, context).status();
}

int64_t ConstantBytes(const Graph& graph) {
  int64_t bytes = 0;
  for (const Node* node : graph.nodes()) {
    if (const Tensor* constant = node->output().constant()) bytes += static_cast<int64_t>(constant->byte_size());
  }
  return bytes;
}

}  // namespace quantize
