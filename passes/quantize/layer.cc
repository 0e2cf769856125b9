#include "passes/quantize/layer.h"

#include "rewriter/graph/matcher.h"
#include "rewriter/ops/grid.h"
#include "rewriter/ops/ops.h"
#include "rewriter/ops/window.h"

namespace quantize {
namespace {

const Node* FindBiasAdd(const Layer& layer) {
  const Node* reader = layer.node->output().sole_reader();
  if (reader == nullptr || !reader->Is("BiasAdd") || reader->attr<std::string>("data_format") == "NCHW") return nullptr;
  const Tensor* bias = reader->input(1).constant();
  return bias != nullptr && bias->size() == layer.output_channels() ? reader : nullptr;
}

absl::Status CheckGeometry(const Layer& layer) {
  const Node& node = *layer.node;
  if (layer.kind == Layer::Kind::kDense) {
    if (node.attr<bool>("transpose_a") || node.attr<bool>("transpose_b"))
      return Unsupported("an operand is transposed");
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const Window window, Window::Parse(node));
  if (window.layout != Layout::kNhwc) return Unsupported("its layout is not NHWC");
  if (!Compatible(layer.input().shape().dim(3), layer.input_channels())) return Unsupported("it is grouped");
  return absl::OkStatus();
}

absl::Status CheckLearnedGrids(const Layer& layer) {
  if (layer.weights.quantizer == nullptr) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::vector<Grid> grids, GridsOf(*layer.weights.quantizer));
  if (grids[0].max_code > 255) return Unsupported("its weights were trained with more than 8 bits");
  if (layer.output_channels() % static_cast<int64_t>(grids.size()) != 0) {
    return Unsupported("its weights have a range for each channel of another axis than the output's");
  }
  return absl::OkStatus();
}

}  // namespace

std::optional<Weights> MatchWeights(Value value) {
  Weights weights;
  weights.dims = value.shape().dims();
  if (!value || !value.shape().is_static() || value.shape().num_elements() == 0) return std::nullopt;
  if (value.node->Is("Reshape")) value = value.node->input(0);
  if (TraitsOf(*value.node).role == QuantRole::kFakeQuant) {
    weights.quantizer = value.node;
    value = value.node->input(0);
  }
  weights.stored = value.constant();
  weights.is_shared = value.node->uses().size() > 1;
  if (weights.stored == nullptr || weights.stored->dtype() != DType::kFloat) return std::nullopt;
  return weights;
}

std::vector<float> Layer::Bias() const {
  return bias_add != nullptr ? bias_add->input(1).constant()->ToFloats() : std::vector<float>(output_channels());
}

absl::StatusOr<Layer> MatchLayer(const Node& node) {
  if (TraitsOf(node).role != QuantRole::kLayer) return Unsupported("it has no integer form");
  const Layer::Kind kind = node.Is("MatMul")   ? Layer::Kind::kDense
                           : node.Is("Conv2D") ? Layer::Kind::kConv
                                               : Layer::Kind::kDepthwise;
  const std::optional<Weights> weights = MatchWeights(node.input(1));
  if (!weights || weights->dims.size() != (kind == Layer::Kind::kDense ? 2 : 4)) {
    return Unsupported("its weights are not a float constant");
  }
  Layer layer{kind, &node, *weights};
  RETURN_IF_ERROR(CheckGeometry(layer));
  RETURN_IF_ERROR(CheckLearnedGrids(layer));
  layer.bias_add = FindBiasAdd(layer);
  return layer;
}

std::optional<Layer> LayerEndingAt(Value value) {
  const Node& node = value.node->Is("BiasAdd") ? *value.node->input(0).node : *value.node;
  if (TraitsOf(node).role != QuantRole::kLayer) return std::nullopt;
  const absl::StatusOr<Layer> layer = MatchLayer(node);
  if (!layer.ok() || layer->output() != value) return std::nullopt;
  return *layer;
}

bool IsIntegerLayer(const Node& node) {
  if (!node.Is("DepthwiseConv2dNative")) return node.IsAnyOf({"QuantizedConv2D", "QuantizedMatMul"});
  const Pattern codes = m::Op({"Cast"}, {m::Const().Where([](Value stored) { return SizeOf(stored.dtype()) == 1; })});
  if (m::AnyOf({codes, m::Op({"Sub"}, {codes, m::Const()})}).Matches(node.input(1))) return true;
  // The classic form dequantizes both operands.
  const Pattern real = m::Op({"Dequantize"});
  return m::AnyOf({real, m::Op({"SpaceToBatchND"}, {real, m::Any(), m::Any()})}).Matches(node.input(0)) &&
         m::AnyOf({real, m::Mul(real, m::Const())}).Matches(node.input(1));
}

std::optional<Weights> MatchEmbedding(const Node& node) {
  const Pattern gather = m::AnyOf({m::Op({"Gather"}), m::Op({"GatherV2"}, {m::Any(), m::Any(), m::ScalarNear(0)})});
  if (!node.IsAnyOf({"Gather", "GatherV2"}) || !gather.Matches(node) || node.attr<int64_t>("batch_dims") != 0) {
    return std::nullopt;
  }
  // Smaller tables are anchors or indices more often than weights, and would save nothing.
  constexpr int64_t kLeastElements = 1024;
  constexpr int64_t kLeastWidth = 8;
  std::optional<Weights> table = MatchWeights(node.input(0));
  if (!table || table->dims.size() != 2 || table->dims != table->stored->dims()) return std::nullopt;
  if (table->stored->size() < kLeastElements || table->dims[1] < kLeastWidth) return std::nullopt;
  return table;
}

}  // namespace quantize
