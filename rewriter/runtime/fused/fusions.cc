#include "rewriter/runtime/fused/fusions.h"

#include <algorithm>
#include <ranges>

#include "absl/container/flat_hash_map.h"
#include "rewriter/runtime/fused/layer_step.h"
#include "rewriter/runtime/fused/op_steps.h"

namespace quantize::fused {
namespace {

using Pair = std::array<int64_t, 2>;
using Readers = absl::flat_hash_map<Value, std::vector<Step*>>;

// The steps that read each value, once for each input that does; an exposed value also has a null reader.
Readers FindReaders(const std::vector<StepPtr>& steps, const absl::flat_hash_set<Value>& exposed) {
  Readers readers;
  for (const StepPtr& step : steps) {
    for (const Value input : step->inputs) readers[input].push_back(step.get());
    if (exposed.contains(step->output)) readers[step->output].push_back(nullptr);
  }
  return readers;
}

// A table that alone reads a layer is applied while the layer's output is in the cache.
void FuseTables(std::vector<StepPtr>& steps, Readers readers) {
  absl::flat_hash_set<const Step*> absorbed;
  for (const StepPtr& step : steps) {
    auto* layer = dynamic_cast<LayerStep*>(step.get());
    if (layer == nullptr || readers[layer->output].size() != 1) continue;
    if (const auto* table = dynamic_cast<const TableStep*>(readers[layer->output][0])) {
      layer->spec.table = table->table();
      layer->output = table->output;
      absorbed.insert(table);
    }
  }
  std::erase_if(steps, [&](const StepPtr& step) { return absorbed.contains(step.get()); });
}

// The steps between the pixels that a reader takes from `value`: more than 1 only for a strided pointwise layer.
Pair SamplingOf(const Step* reader, Value value) {
  const auto* layer = dynamic_cast<const LayerStep*>(reader);
  if (layer == nullptr || layer->inputs[0] != value ||
      std::count(layer->inputs.begin(), layer->inputs.end(), value) > 1) {
    return {1, 1};
  }
  const Sliding& s = layer->sliding;
  if (s.window.size != Pair{1, 1} || s.window.padding == Padding::kExplicit || s.margins != Margins{} ||
      s.crops != Margins{} || s.in_blocks || (s.shifts && s.window.strides[0] > 2)) {
    return {1, 1};
  }
  return {s.window.strides[0] * s.subsampling[0], s.window.strides[1] * s.subsampling[1]};
}

// A layer whose readers all skip the same pixels need not compute them. Returns the step that must then thin out the
// layer's residual, if there is one.
StepPtr SkipUnreadPixels(LayerStep& layer, const std::vector<Step*>& readers) {
  const Pair sampling = readers.empty() ? Pair{1, 1} : SamplingOf(readers[0], layer.output);
  if (sampling == Pair{1, 1} || layer.scale_map || (layer.residual && !layer.spec.codes) ||
      std::any_of(readers.begin(), readers.end(), [&](Step* r) { return SamplingOf(r, layer.output) != sampling; })) {
    return nullptr;
  }
  for (Step* reader : readers) static_cast<LayerStep*>(reader)->sliding = Sliding();
  for (const int axis : {0, 1}) layer.sliding.subsampling[axis] *= sampling[axis];
  if (!layer.residual) return nullptr;
  StepPtr thin = NewMaxPool({.subsampling = sampling}, 0);
  Value& residual = layer.inputs[*layer.residual];
  thin->inputs = {residual};
  thin->output = residual = Value{layer.output.node, kSparePort};
  return thin;
}

}  // namespace

void FuseSteps(std::vector<StepPtr>& steps, const absl::flat_hash_set<Value>& exposed) {
  FuseTables(steps, FindReaders(steps, exposed));
  Readers readers = FindReaders(steps, exposed);
  std::vector<StepPtr> reversed;
  for (auto& step : std::views::reverse(steps)) {
    auto* layer = dynamic_cast<LayerStep*>(step.get());
    reversed.push_back(std::move(step));
    if (layer == nullptr) continue;
    if (StepPtr thin = SkipUnreadPixels(*layer, readers[layer->output])) reversed.push_back(std::move(thin));
  }
  steps.assign(std::make_move_iterator(reversed.rbegin()), std::make_move_iterator(reversed.rend()));
}

}  // namespace quantize::fused
