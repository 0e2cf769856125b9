#include "passes/report/measure.h"

#include <algorithm>
#include <list>
#include <numeric>

#include "absl/container/flat_hash_map.h"
#include "passes/lower/lower_eightbit.h"
#include "passes/quantize/placement.h"
#include "passes/quantize/statistics.h"
#include "passes/samples/runnable.h"
#include "passes/samples/watcher.h"
#include "passes/verify/compare.h"
#include "rewriter/ops/ops.h"

namespace quantize {
namespace {

Value SameIn(const Graph& graph, Value value) { return graph.Find(value.node->name())->output(value.port); }

// A network has learned to rely on its quantizers' clipping, so only their rounding counts as error.
Value AddClip(Graph& graph, Value value, const Grid& grid) {
  const auto bound = [&](float number) { return graph.AddConst("report/bound", Tensor::Scalar(number)).output(); };
  return graph
      .Add({"report/clip", "ClipByValue", {{"T", DType::kFloat}}}, {value, bound(grid.low()), bound(grid.high())})
      .output();
}

Value AddUnroundedWeights(Graph& graph, Value value) {
  const Weights weights = *MatchWeights(value);
  return graph.AddConst("report/weights", weights.stored->Reshaped(weights.dims)).output();
}

// Adds the step in float to `quantized`, reading what the quantized step reads.
Value AddFloatTwin(Graph& quantized, const ReportStep& step) {
  Value twin = SameIn(quantized, step.unrounded);
  absl::flat_hash_map<Value, Value> copies;
  for (size_t i = 0; step.has_rounded_weights && i < step.nodes.size(); ++i) {
    const Node& node = *step.nodes[i];
    const Node& rounded = *quantized.Find(node.name());
    std::vector<Value> inputs = rounded.inputs();
    for (int k = 0; k < node.num_inputs(); ++k) {
      if (copies.contains(node.input(k))) {
        inputs[k] = copies[node.input(k)];
      } else if (RoundedWeightsInput(rounded) == k) {
        inputs[k] = AddUnroundedWeights(quantized, node.input(k));
      } else if (const Tensor* constant = node.input(k).constant()) {
        inputs[k] = quantized.AddConst("report/constant", *constant).output();
      }
    }
    twin = copies[node.output()] = quantized.Add({"report/twin", node.op(), node.attrs()}, std::move(inputs)).output();
  }
  return step.learned_quantizer != nullptr ? AddClip(quantized, twin, *step.grid) : twin;
}

// Compares two values that are computed equally often, in either order.
class Pairing {
 public:
  enum Side { kExpected, kActual };

  void Add(Side side, const Tensor& tensor) {
    if (waiting_.empty() || waiting_side_ == side) {
      waiting_.push_back(tensor.Clone());
      waiting_side_ = side;
      return;
    }
    const Tensor& other = waiting_.front();
    if (other.size() == tensor.size()) side == kActual ? energies_.Add(other, tensor) : energies_.Add(tensor, other);
    waiting_.pop_front();
  }
  // What is left lies in a branch or an iteration that only one side took.
  void EndBatch() { waiting_.clear(); }
  std::optional<double> Db() const { return energies_.signal > 0 ? std::optional(energies_.Db()) : std::nullopt; }

 private:
  std::list<Tensor> waiting_;
  Side waiting_side_ = kExpected;
  Energies energies_;
};

void Count(const Tensor& tensor, const std::optional<Grid>& grid, Distribution& distribution) {
  const Range span = distribution.span;
  const Range kept = grid ? Range{grid->low() - grid->scale / 2, grid->high() + grid->scale / 2} : Range::Unbounded();
  const double bins_per_unit = Distribution::kBins / (double{span.max} - span.min);
  for (const float value : tensor.floats()) {
    if (value == 0) {
      ++distribution.zeros;
    } else if (value >= span.min && value <= span.max) {
      ++distribution
            .counts[std::min(static_cast<int>((double{value} - span.min) * bins_per_unit), Distribution::kBins - 1)];
      distribution.clipped += value < kept.min || value > kept.max ? 1 : 0;
    }
  }
}

struct Gauge {
  Pairing own;
  Pairing accumulated;
  TensorStatistics extremes;
  std::optional<Distribution> distribution;
};

class Measurer {
 public:
  Measurer(const Graph& graph, const Graph& fake_quant, const std::vector<ReportStep>& steps)
      : exact_(graph.Clone()), quantized_(fake_quant.Clone()), steps_(steps), gauges_(steps.size()) {
    const NodeSet runnable = FindRunnable(graph);
    for (size_t i = 0; i < steps.size(); ++i) {
      const Node& node = *steps[i].value.node;
      const bool is_real = steps[i].value.dtype() == DType::kFloat && !TraitsOf(node).control_flow;
      if (runnable[node] && (is_real || steps[i].grid)) measured_.push_back(i);
    }
  }

  absl::StatusOr<std::vector<StepMeasurement>> Measure(bool lowers, const Dataset& data, const RunSettings& run) {
    ASSIGN_OR_RETURN(Watcher exact, WatchExact());
    ASSIGN_OR_RETURN(Watcher quantized, WatchQuantized(lowers));
    RETURN_IF_ERROR(ForEachBatch(exact_, data, run, "measuring layers", [&](const Batch& batch, int64_t) {
      RETURN_IF_ERROR(exact.Run(batch, run));
      RETURN_IF_ERROR(quantized.Run(batch, run));
      for (Gauge& gauge : gauges_) {
        gauge.own.EndBatch();
        gauge.accumulated.EndBatch();
      }
      return absl::OkStatus();
    }));
    // The bins are known only now.
    StartCounting();
    RETURN_IF_ERROR(ForEachBatch(exact_, data, run, "counting values",
                                 [&](const Batch& batch, int64_t) { return exact.Run(batch, run); }));
    std::vector<StepMeasurement> results;
    for (Gauge& gauge : gauges_)
      results.push_back({gauge.own.Db(), gauge.accumulated.Db(), std::move(gauge.distribution)});
    return results;
  }

 private:
  absl::StatusOr<Watcher> WatchExact() {
    std::vector<Value> results;
    for (const ReportStep& step : steps_) {
      Value result = SameIn(exact_, step.value);
      if (step.has_rounded_weights) {
        const Node& layer = *exact_.Find(step.nodes.front()->name());
        const std::optional<int> learned = RoundedWeightsInput(layer);
        if (learned) exact_.SetInput(layer, *learned, AddUnroundedWeights(exact_, layer.input(*learned)));
      }
      if (step.learned_quantizer != nullptr) {
        result = AddClip(exact_, result, *step.grid);
        exact_.ReplaceUses(SameIn(exact_, step.learned_quantizer->output()), result);
      }
      results.push_back(result);
    }
    RETURN_IF_ERROR(InferTypes(exact_));
    Watcher watcher(exact_);
    for (const size_t i : measured_) {
      watcher.Watch(results[i], [this, i](const Tensor& tensor) {
        if (!is_counting_) gauges_[i].accumulated.Add(Pairing::kExpected, tensor);
      });
      if (!steps_[i].adds_error()) continue;
      watcher.Watch(SameIn(exact_, steps_[i].value), [this, i](const Tensor& tensor) {
        Gauge& gauge = gauges_[i];
        if (!is_counting_) gauge.extremes.Add(tensor);
        if (gauge.distribution) Count(tensor, steps_[i].grid, *gauge.distribution);
      });
    }
    return watcher;
  }

  absl::StatusOr<Watcher> WatchQuantized(bool lowers) {
    // Lowering replaces values and drops those that nobody reads, so a node of no known op holds on to them.
    std::vector<const Node*> probes;
    for (const size_t i : measured_) {
      std::vector<Value> values = {SameIn(quantized_, steps_[i].result)};
      if (steps_[i].adds_error()) values.push_back(AddFloatTwin(quantized_, steps_[i]));
      probes.push_back(&quantized_.Add({"report/probe", "ReportProbe"}, std::move(values)));
    }
    RETURN_IF_ERROR(InferTypes(quantized_));
    PassContext context;
    if (lowers) RETURN_IF_ERROR(RunPasses({&kLowerEightbit, 1}, quantized_, context).status());
    Watcher watcher(quantized_);
    for (size_t k = 0; k < probes.size(); ++k) {
      Gauge& gauge = gauges_[measured_[k]];
      const Value result = probes[k]->input(0), twin = probes[k]->input(1);
      watcher.Watch(result, [&gauge](const Tensor& tensor) { gauge.accumulated.Add(Pairing::kActual, tensor); });
      if (!twin) continue;
      watcher.Watch(result, [&gauge](const Tensor& tensor) { gauge.own.Add(Pairing::kActual, tensor); });
      watcher.Watch(twin, [&gauge](const Tensor& tensor) { gauge.own.Add(Pairing::kExpected, tensor); });
    }
    return watcher;
  }

  void StartCounting() {
    is_counting_ = true;
    for (const size_t i : measured_) {
      Range span = gauges_[i].extremes.Observed();
      if (const std::optional<Grid>& grid = steps_[i].grid) span = span.Union({grid->low(), grid->high()});
      if (gauges_[i].extremes.observations > 0 && span.min < span.max) gauges_[i].distribution = Distribution{span};
    }
  }

  // The float graph without learned rounding, and the quantized one with a float twin beside each step.
  Graph exact_;
  Graph quantized_;
  const std::vector<ReportStep>& steps_;
  std::vector<size_t> measured_;
  std::vector<Gauge> gauges_;
  bool is_counting_ = false;
};

}  // namespace

int64_t Distribution::total() const { return std::accumulate(counts.begin(), counts.end(), zeros); }

absl::StatusOr<std::vector<StepMeasurement>> MeasureSteps(const Graph& graph, const Graph& fake_quant,
                                                          const std::vector<ReportStep>& steps, bool lowers,
                                                          const Dataset& data, const RunSettings& run) {
  return Measurer(graph, fake_quant, steps).Measure(lowers, data, run);
}

}  // namespace quantize
