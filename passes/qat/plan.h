#pragma once

#include <string>
#include <vector>

#include "passes/qat/qat.h"

namespace quantize::qat {

struct WeightSite {
  // In the training graph and in the inference graph.
  const Node* layer;
  const Node* exported_layer;
  // The weights outside any branch or loop, and the node that takes them from there towards the layer.
  Value weights;
  const Node* reader;
  Dims dims;

  bool is_depthwise() const { return layer->Is("DepthwiseConv2dNative"); }
  // The output channels are the last axis but one.
  bool is_transposed() const {
    return layer->Is("Conv2DBackpropInput") || layer->attr<bool>("transpose_b") || layer->attr<bool>("adj_y");
  }
  // The shape of one factor for each output channel that broadcasts against the weights.
  Dims channel_dims() const {
    if (is_depthwise()) return {dims[2], dims[3]};
    return is_transposed() ? Dims{dims[dims.size() - 2], 1} : Dims{dims.back()};
  }
};

struct ActivationSite {
  Value value;
  // Empty if all readers get the rounded value.
  std::vector<const Node*> readers;
  // The name of the value in the inference graph.
  std::string exported_name;
  // Sites that stand for the same value in different towers have the same role.
  int role = 0;
};

// Sites that share one range: the towers of a model, and the operands of a concatenation.
struct RangeGroup {
  std::vector<ActivationSite> sites;
  // The weights of the nearest layer.
  const Node* neighbour = nullptr;
  // What the target dictates for all of them; then nothing is learned.
  std::optional<Range> fixed;
};

// Where export will quantize, in terms of the training graph.
struct Plan {
  // Of all the towers, with made-up weights.
  InferenceGraph inference;
  std::vector<WeightSite> weights;
  std::vector<RangeGroup> ranges;
  // Layers whose weights already pass through a quantizer.
  int quantized_layers = 0;
  std::vector<std::string> notes;

  std::vector<const Node*> layers() const;
};

// The plan points into `model.graph`.
absl::StatusOr<Plan> MakePlan(const Model& model, const QatOptions& options);

// The variable of `training` that a value of its inference graph is a copy of; else null.
const Node* SourceVariable(Value value, const Graph& training);

}  // namespace quantize::qat
