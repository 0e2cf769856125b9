#include "passes/targets/classic/lower_classic.h"

#include "absl/container/flat_hash_set.h"
#include "passes/lower/integer_weights.h"
#include "passes/quantize/insert_fake_quant.h"
#include "passes/targets/classic/classic_layers.h"
#include "rewriter/graph/traversal.h"
#include "rewriter/ops/ops.h"

namespace quantize {
namespace classic {
namespace {

using Kind = Computation::Kind;

// Walks the graph once, recording the codes of each value that has some. The float nodes stay in place and read those
// codes dequantized, so whatever has no classic op needs no work; the patch drops what nobody reads in the end.
class Lowering {
 public:
  // Without `run_time_sites`, all ranges must be fixed.
  Lowering(const Graph& graph, PassContext& context, const std::vector<Site>* run_time_sites)
      : context_(context), patch_(*graph.nodes().front()), layers_(patch_), may_measure_(run_time_sites != nullptr) {
    if (!may_measure_) return;
    for (const Site& site : *run_time_sites) {
      if (!site.is_from_float()) run_time_results_.insert(site.value);
    }
  }

  absl::Status Visit(const Node& node) {
    patch_.MoveTo(node);
    if (TraitsOf(node).role == QuantRole::kLayer) {
      RETURN_IF_ERROR(LowerLayer(node));
    } else if (IsActivationQuantizer(node)) {
      LowerQuantizer(node);
    } else if (const std::optional<Weights> table = MatchEmbedding(node); table && table->quantizer != nullptr) {
      ASSIGN_OR_RETURN(floats_[node.output()], layers_.Gather(node, *table));
    } else if (const Bytes* operand = BytesOf(SelectedFrom(node))) {
      LowerSelection(node, Bytes(*operand));
    }
    if (run_time_results_.contains(node.output())) {
      if (const absl::StatusOr<Bytes> bytes = Compute(node.output(), std::nullopt); bytes.ok())
        Record(node.output(), *bytes);
    }
    if (const Value real = FloatOf(node.output()); real != node.output()) {
      patch_.Replace(node.output(), real);
      changed_ = true;
    }
    return absl::OkStatus();
  }

  absl::StatusOr<bool> ApplyTo(Graph& graph) && {
    if (changed_) RETURN_IF_ERROR(ApplyPatch(graph, std::move(patch_)));
    return changed_;
  }

 private:
  struct LayerResult {
    Product product;
    std::vector<float> bias;
  };

  const Bytes* BytesOf(Value value) const {
    const auto found = bytes_.find(value);
    return found == bytes_.end() ? nullptr : &found->second;
  }

  Value FloatOf(Value value) const {
    const auto found = floats_.find(value);
    return found == floats_.end() ? value : found->second;
  }

  void Record(Value value, const Bytes& bytes) {
    bytes_[value] = bytes;
    floats_[value] = Dequantize(patch_, bytes);
  }

  Bytes Encode(Value value, const std::optional<Grid>& grid) {
    return Quantize(patch_, FloatOf(value), value.shape().rank(), grid);
  }

  std::optional<Bytes> Operand(Value value, bool may_measure) {
    if (const Bytes* bytes = BytesOf(value)) return *bytes;
    if (!may_measure) return std::nullopt;
    Bytes& measured = measured_[value];
    if (!measured.value) measured = Encode(value, std::nullopt);
    return measured;
  }

  absl::Status LowerLayer(const Node& node) {
    const absl::StatusOr<Layer> layer = MatchLayer(node);
    if (!layer.ok() || layer->weights.quantizer == nullptr) return absl::OkStatus();
    ASSIGN_OR_RETURN(std::vector<float> bias, FiniteBias(*layer));
    if (layer->kind == Layer::Kind::kDepthwise) {
      ASSIGN_OR_RETURN(const Value weights, layers_.RealWeights(*layer));
      patch_.SetInput(node, 1, weights);
      changed_ = true;
      return absl::OkStatus();
    }
    const std::optional<Bytes> input = Operand(layer->input(), may_measure_);
    if (!input) return InvalidArgument("the input of %s has no range; give --calibration", node.label());
    ASSIGN_OR_RETURN(Product product, layers_.Multiply(*layer, *input));
    floats_[node.output()] = layers_.Real(product);
    layer_results_[layer->output()] = {std::move(product), std::move(bias)};
    return absl::OkStatus();
  }

  void LowerQuantizer(const Node& node) {
    const Value source = node.input(0);
    const Grid grid = GridsOf(node)->front();
    patch_.MoveTo(*source.node);
    const absl::StatusOr<Bytes> bytes = Compute(source, grid);
    if (absl::IsUnimplemented(bytes.status())) {
      context_.declined.push_back(
          {context_.current_pass, Describe(source).core.node->name(), std::string(bytes.status().message())});
    }
    Record(node.output(), bytes.ok() ? *bytes : Encode(source, grid));
  }

  void LowerSelection(const Node& node, const Bytes& operand) {
    if (node.Is("MaxPool")) return Record(node.output(), MaxPool(patch_, node, operand));
    if (floats_.contains(SelectedFrom(node))) {
      if (const std::optional<Bytes> reshaped = Reshape(patch_, node, operand)) return Record(node.output(), *reshaped);
    }
    // The node moves floats that lie on the grid, so quantizing them again loses nothing.
    for (size_t port = 0; operand.grid && port < node.output_types().size(); ++port) {
      const Value result = node.output(static_cast<int>(port));
      bytes_[result] = Encode(result, operand.grid);
    }
  }

  // Fails with kNotFound if there is no classic op for the value, and with kUnimplemented if that would go wrong.
  absl::StatusOr<Bytes> Compute(Value value, const std::optional<Grid>& grid) {
    const Computation computation = Describe(value);
    const Destination to{grid, computation.clamp};
    const absl::Status no_op = absl::NotFoundError("");
    if (computation.gain != 1 || computation.kind == Kind::kTable) return no_op;
    if (const Bytes* bytes = BytesOf(computation.core)) return Finish(patch_, *bytes, to);
    if (const auto layer = layer_results_.find(computation.core); layer != layer_results_.end())
      return layers_.AddBias(layer->second.product, layer->second.bias, to);
    if (!TraitsOf(Target::kClassic).has_integer_form(computation)) return no_op;
    std::vector<Bytes> operands;
    for (const Value operand : computation.operands) {
      const std::optional<Bytes> bytes = Operand(operand, may_measure_ && !grid);
      if (!bytes) return no_op;
      operands.push_back(*bytes);
    }
    switch (computation.kind) {
      case Kind::kAdd:
        return Add(patch_, operands[0], operands[1], to);
      case Kind::kMul:
        return Finish(patch_, Multiply(patch_, operands[0], operands[1]), to);
      case Kind::kConcat:
        return Concatenate(patch_, *computation.core.node, operands, to);
      default:
        return no_op;
    }
  }

  PassContext& context_;
  Patch patch_;
  LayerWriter layers_;
  const bool may_measure_;
  bool changed_ = false;
  absl::flat_hash_set<Value> run_time_results_;
  absl::flat_hash_map<Value, Value> floats_;
  absl::flat_hash_map<Value, Bytes> bytes_;
  // Float values that were quantized at run time for some reader; the others keep the exact value.
  absl::flat_hash_map<Value, Bytes> measured_;
  absl::flat_hash_map<Value, LayerResult> layer_results_;
};

absl::StatusOr<bool> Lower(Graph& graph, PassContext& context, const std::vector<Site>* run_time_sites) {
  if (graph.size() == 0) return false;
  Lowering lowering(graph, context, run_time_sites);
  for (const Node* node : TopologicalOrder(graph)) RETURN_IF_ERROR(lowering.Visit(*node));
  return std::move(lowering).ApplyTo(graph);
}

}  // namespace
}  // namespace classic

absl::StatusOr<bool> LowerToClassic(Graph& graph, PassContext& context) {
  return classic::Lower(graph, context, nullptr);
}

absl::StatusOr<bool> LowerToClassicWithoutData(Graph& graph, PassContext& context) {
  const PlacementOptions options{.target = Target::kClassic};
  const QuantizationPlan weights_alone{.weight_format = {.per_tensor = true}};
  RETURN_IF_ERROR(InsertFakeQuant(graph, PlaceQuantizers(graph, options), weights_alone).status());
  const Placement placement = PlaceQuantizers(graph, options);
  return classic::Lower(graph, context, &placement.sites);
}

}  // namespace quantize
