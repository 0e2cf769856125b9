#pragma once

#include <optional>

#include "rewriter/graph/graph.h"

namespace quantize {

// Constant weights as a reader sees them: a Const, or [Reshape](FakeQuant(Const)).
struct Weights {
  // The float tensor in the graph, before any rounding or reshaping.
  const Tensor* stored = nullptr;
  // Null until the weights are quantized.
  const Node* quantizer = nullptr;
  Dims dims;
  // Other nodes read them too, as in an unrolled loop; fitting them to one reader would take a copy for each.
  bool is_shared = false;
};

std::optional<Weights> MatchWeights(Value value);

// A convolution or matrix product with constant weights, and its bias. Row-major, the weights of every kind form a
// matrix with one column for each output channel.
struct Layer {
  enum class Kind { kConv, kDepthwise, kDense };

  Kind kind;
  const Node* node;
  Weights weights;
  // The BiasAdd that alone reads the product, if there is one.
  const Node* bias_add = nullptr;

  Value input() const { return node->input(0); }
  Value output() const { return (bias_add != nullptr ? bias_add : node)->output(); }
  int64_t input_channels() const { return weights.dims[weights.dims.size() - 2]; }
  int64_t output_channels() const { return weights.dims.back() * (kind == Kind::kDepthwise ? input_channels() : 1); }
  // The number of products that each output element sums.
  int64_t depth() const { return NumElements(weights.dims) / output_channels(); }
  // The input channel that multiplies weight (row, column) of the matrix.
  int64_t InputChannelOf(int64_t row, int64_t column) const {
    return kind == Kind::kDepthwise ? column / weights.dims.back() : row % input_channels();
  }
  // Zeros if there is none.
  std::vector<float> Bias() const;
};

// Fails, with the reason, for a node that is not such a layer.
absl::StatusOr<Layer> MatchLayer(const Node& node);

// The layer whose output() is `value`.
std::optional<Layer> LayerEndingAt(Value value);

// A layer that is in integers already: a quantized op, or the float op inside the depthwise recipe.
bool IsIntegerLayer(const Node& node);

// The table of a gather of whole rows from a constant matrix.
std::optional<Weights> MatchEmbedding(const Node& node);

}  // namespace quantize
