#include "passes/simplify/weights.h"

#include <algorithm>
#include <bit>

#include "passes/simplify/queries.h"
#include "rewriter/ops/ops.h"

namespace quantize::simplify {
namespace {

// No real model rearranges its weights more often, and the bound keeps the work per layer constant.
constexpr size_t kMostRearrangements = 32;

struct WeightPath {
  const Tensor* stored = nullptr;
  const Node* fake_quant = nullptr;
  // In the order they apply.
  std::vector<const Node*> rearrangements;
};

bool HasConstantParameters(const Node& node) {
  return node.num_inputs() > 0 &&
         std::all_of(node.inputs().begin() + 1, node.inputs().end(), [](Value x) { return x.constant() != nullptr; });
}

bool Rearranges(const Node& node) {
  return IsReshaping(node) || node.IsAnyOf({"Identity", "Transpose", "Slice", "StridedSlice", "Pad", "ReverseV2"});
}

WeightPath TraceWeights(Value value) {
  WeightPath path;
  while (Rearranges(*value.node) && HasConstantParameters(*value.node) &&
         path.rearrangements.size() < kMostRearrangements) {
    path.rearrangements.insert(path.rearrangements.begin(), value.node);
    value = value.node->input(0);
  }
  if (IsFakeQuant(*value.node) && HasConstantParameters(*value.node)) {
    path.fake_quant = value.node;
    value = value.node->input(0);
  }
  if (value.dtype() == DType::kFloat) path.stored = value.constant();
  return path;
}

absl::StatusOr<Tensor> Apply(std::span<const Node* const> nodes, Tensor tensor) {
  for (const Node* node : nodes) {
    std::vector<Tensor> inputs = {std::move(tensor)};
    for (int i = 1; i < node->num_inputs(); ++i) inputs.push_back(*node->input(i).constant());
    ASSIGN_OR_RETURN(std::vector<Tensor> results, Evaluate(*node, inputs));
    tensor = std::move(results.front());
  }
  return tensor;
}

// Sends the number of each weight's grid through the rearrangements, to see in which output channel it arrives.
absl::StatusOr<std::vector<Grid>> GridsByChannel(const WeightPath& path, int64_t channels) {
  ASSIGN_OR_RETURN(const std::vector<Grid> grids, GridsOf(*path.fake_quant));
  std::vector<Grid> by_channel(channels, grids.front());
  if (grids.size() == 1) return by_channel;
  if (path.rearrangements.empty() && std::ssize(grids) == channels) return grids;

  // 0 marks padding.
  Tensor numbers(DType::kFloat, path.stored->dims());
  for (int64_t i = 0; i < numbers.size(); ++i)
    numbers.mutable_floats()[i] = static_cast<float>(i % std::ssize(grids) + 1);
  ASSIGN_OR_RETURN(numbers, Apply(path.rearrangements, std::move(numbers)));
  std::vector<bool> is_set(channels);
  for (int64_t i = 0; i < numbers.size(); ++i) {
    if (numbers.floats()[i] == 0) continue;
    const Grid& grid = grids[static_cast<size_t>(numbers.floats()[i]) - 1];
    const int64_t channel = i % channels;
    if (is_set[channel] && by_channel[channel] != grid) {
      return Unsupported("the learned weight ranges do not follow the output channels");
    }
    by_channel[channel] = grid;
    is_set[channel] = true;
  }
  return by_channel;
}

bool IsUniform(const std::vector<Grid>& grids) {
  return std::count(grids.begin(), grids.end(), grids.front()) == std::ssize(grids);
}

}  // namespace

bool IsConstantWeights(Value value) { return value && TraceWeights(value).stored != nullptr; }

absl::StatusOr<Weights> ReadWeights(const Node& layer) {
  const WeightPath path = TraceWeights(layer.input(1));
  if (path.stored == nullptr || path.stored->size() == 0) return Unsupported("the weights are not constant");
  Weights weights{*path.stored};
  if (path.fake_quant != nullptr) {
    ASSIGN_OR_RETURN(weights.values, Apply({&path.fake_quant, 1}, weights.values));
  }
  ASSIGN_OR_RETURN(weights.values, Apply(path.rearrangements, weights.values));
  if (weights.values.rank() != (layer.Is("MatMul") ? 2 : 4) || weights.values.size() == 0) {
    return Unsupported("the weights have the shape %s", ToString(weights.values.dims()));
  }
  weights.channels = weights.values.dim(-1) * (layer.Is("DepthwiseConv2dNative") ? weights.values.dim(-2) : 1);
  if (path.fake_quant != nullptr) {
    ASSIGN_OR_RETURN(weights.grids, GridsByChannel(path, weights.channels));
  }
  return weights;
}

Value AddWeights(Patch& patch, const Weights& weights) {
  const Tensor& values = weights.values;
  if (weights.grids.empty()) return patch.Const("weights", values);
  if (IsUniform(weights.grids)) return AddFakeQuant(patch, patch.Const("weights", values), {weights.grids.front()});
  if (values.dim(-1) == weights.channels) return AddFakeQuant(patch, patch.Const("weights", values), weights.grids);
  const Value stored = patch.Const("weights", values.Reshaped({values.dim(0), values.dim(1), weights.channels}));
  return patch.Reshape(DType::kFloat, AddFakeQuant(patch, stored, weights.grids), values.dims());
}

Value AddFakeQuant(Patch& patch, Value x, const std::vector<Grid>& grids) {
  std::vector<float> lows;
  std::vector<float> highs;
  for (Grid grid : grids) {
    // An empty range holds only zeros, which the per-channel op would turn into NaN.
    if (grid.scale == 0 && grids.size() > 1) grid.scale = 1;
    lows.push_back(grid.low());
    highs.push_back(grid.high());
  }
  const Dims dims = grids.size() == 1 ? Dims{} : Dims{std::ssize(grids)};
  const int64_t bits = std::bit_width(static_cast<unsigned>(grids.front().max_code));
  return patch.Add(grids.size() == 1 ? "FakeQuantWithMinMaxVars" : "FakeQuantWithMinMaxVarsPerChannel",
                   {x, patch.Const("min", Tensor::Of(dims, lows)), patch.Const("max", Tensor::Of(dims, highs))},
                   {{"num_bits", bits}, {"narrow_range", grids.front().min_code == 1}});
}

}  // namespace quantize::simplify
