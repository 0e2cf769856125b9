#include "passes/quantize/fit.h"

#include <algorithm>
#include <cmath>

#include "passes/quantize/clip_before_log.h"
#include "passes/quantize/equalize_channels.h"
#include "passes/quantize/oversample_inputs.h"
#include "passes/quantize/round_weights.h"
#include "passes/samples/workload.h"
#include "quant_kernels/thread_pool.h"
#include "rewriter/graph/suggestions.h"

namespace quantize {
namespace {

bool Uses(const FitOptions& options, Refinement refinement) {
  const bool reads_rows = refinement == Refinement::kCompensateRounding || refinement == Refinement::kCorrectBias;
  return !options.without.contains(refinement) && !(reads_rows && options.effort == Effort::kFast);
}

// Rounding costs about group size * depth * (rows + channels) multiply-adds per layer, and each layer gets an equal
// share of the effort's budget: the small layers, where it matters most, are then solved whole.
struct RoundingBudget {
  int64_t group_size;
  int64_t rows;
};

RoundingBudget BudgetFor(const Layer& layer, size_t layers, const FitOptions& options) {
  const bool is_best = options.effort == Effort::kBest;
  const double multiply_adds = (is_best ? 1e12 : 3e9) / static_cast<double>(layers);
  const double stored_floats = (is_best ? 2e8 : 2e7) / static_cast<double>(layers);
  const auto depth = static_cast<double>(layer.depth());
  const double width =
      layer.kind == Layer::Kind::kDepthwise ? depth * static_cast<double>(layer.input_channels()) : depth;
  const double rows = std::clamp(stored_floats / width, 128.0, std::max(16 * depth, 1024.0));
  const double size = multiply_adds / (depth * (rows + static_cast<double>(layer.output_channels())));
  // A sliver of a wide layer would gain nothing, while a depthwise window is always cheap.
  const bool pays = !layer.weights.is_shared && Uses(options, Refinement::kCompensateRounding) &&
                    (size >= 16 || layer.kind == Layer::Kind::kDepthwise);
  const double group_size = pays ? std::clamp(size, 16.0, 4096.0) : 1;
  return {static_cast<int64_t>(group_size), static_cast<int64_t>(std::min(rows, std::max(16 * group_size, 128.0)))};
}

absl::Status Pin(const Placement& placement, const ActivationRanges& pinned, ActivationRanges& ranges) {
  std::map<std::string, const Site*> sites;
  for (const Site& site : placement.sites) sites[site.value.name()] = &site;
  for (const auto& [name, range] : pinned) {
    if (!sites.contains(name)) {
      std::vector<std::string> names;
      for (const auto& [site_name, site] : sites) names.push_back(site_name);
      return InvalidArgument("a range is given for '%s', which gets no quantizer; %s", name,
                             DidYouMean(name, names, "--save-ranges lists those that do"));
    }
    ranges[name] = range;
  }
  return absl::OkStatus();
}

void ImposeFixedRanges(const Placement& placement, const TargetTraits& target, ActivationRanges& ranges) {
  for (const Site& site : placement.sites) {
    const std::optional<Range> fixed = target.fixed_range(site.is_interface ? Describe(site.value) : site.producer);
    if (fixed) ranges[site.value.name()].whole = *fixed;
  }
}

// Sites that share a grid take the union of their ranges, unless theirs is pinned.
void ShareRanges(const Placement& placement, const ActivationRanges& pinned, ActivationRanges& ranges) {
  for (const Site& site : placement.sites) {
    const Site& owner = placement.sites[site.range_owner];
    const auto own = ranges.find(site.value.name());
    const auto owners = ranges.find(owner.value.name());
    if (own == ranges.end() || owners == ranges.end() || pinned.contains(owners->first)) continue;
    Range& shared = owners->second.whole;
    shared = shared.Union(own->second.whole);
  }
  for (const Site& site : placement.sites) {
    const auto own = ranges.find(site.value.name());
    const auto owners = ranges.find(placement.sites[site.range_owner].value.name());
    if (own != ranges.end() && owners != ranges.end() && !pinned.contains(own->first))
      own->second.whole = owners->second.whole;
  }
}

void RoundAllWeights(const Calibration& calibration, const InputGains& gains, const FitOptions& options, Fit& fit) {
  const std::vector<Layer> layers = PlaceQuantizers(fit.graph, options.placement).layers;
  std::vector<FittedWeights> fitted(layers.size());
  kernels::ThreadPool(options.run.threads).ParallelFor(static_cast<int64_t>(layers.size()), [&](int64_t i) {
    const auto inputs = calibration.layer_inputs.find(layers[i].node->name());
    if (inputs == calibration.layer_inputs.end() || !options.run.CheckStop().ok()) return;
    const auto gain = gains.find(inputs->first);
    fitted[i] = RoundWeights(layers[i], inputs->second, gain != gains.end() ? gain->second : std::vector<float>(),
                             {fit.plan.weight_format, BudgetFor(layers[i], layers.size(), options).group_size,
                              Uses(options, Refinement::kCorrectBias)});
  });
  for (size_t i = 0; i < layers.size(); ++i) {
    if (!fitted[i].ranges.empty() || !fitted[i].bias.empty())
      fit.plan.weights[layers[i].node->name()] = std::move(fitted[i]);
  }
}

bool RoundsOnData(const FitOptions& options) {
  return Uses(options, Refinement::kCompensateRounding) || Uses(options, Refinement::kCorrectBias);
}

}  // namespace

const std::map<std::string, Refinement>& RefinementNames() {
  static const auto& names =
      *new std::map<std::string, Refinement>{{"clip_ranges", Refinement::kClipRanges},
                                             {"clip_before_log", Refinement::kClipBeforeLog},

                                             {"equalize_channels", Refinement::kEqualizeChannels},
                                             {"compensate_rounding", Refinement::kCompensateRounding},
                                             {"correct_bias", Refinement::kCorrectBias},
                                             {"oversample_inputs", Refinement::kOversampleInputs},
                                             {"recenter_layers", Refinement::kRecenterLayers}};
  return names;
}

FitOptions WithoutTrials(FitOptions options) {
  options.without.insert({Refinement::kClipRanges, Refinement::kClipBeforeLog, Refinement::kOversampleInputs});
  return options;
}

absl::StatusOr<Calibration> CalibrateFor(const Graph& graph, const Dataset& data, const FitOptions& options) {
  const Placement placement = PlaceQuantizers(graph, options.placement);
  // Histograms take a second pass, which default effort affords only for small work.
  const bool is_small = static_cast<double>(MultiplyAdds(graph)) * static_cast<double>(data.size()) < 2e9;
  const bool may_clip = Uses(options, Refinement::kClipRanges) &&
                        (options.effort == Effort::kBest || (options.effort == Effort::kDefault && is_small));
  CalibrationOptions wanted{
      .histograms = options.range_method ? options.range_method != RangeMethod::kMinMax : may_clip, .run = options.run};
  if (RoundsOnData(options)) {
    wanted.rows_wanted = [&](const Layer& layer) { return BudgetFor(layer, placement.layers.size(), options).rows; };
  }
  return Calibrate(graph, placement, data, wanted);
}

absl::StatusOr<Fit> FitPlan(const Graph& graph, const Calibration& calibration, const FitOptions& options) {
  Fit fit{graph.Clone(),
          {.weight_format = {options.weight_bits, TraitsOf(options.placement.target).per_tensor_weights}}};
  const Placement placement = PlaceQuantizers(fit.graph, options.placement);
  const bool clips = !options.range_method && Uses(options, Refinement::kClipRanges) && !calibration.histograms.empty();
  if (clips) fit.applied.insert(Refinement::kClipRanges);
  fit.ranges =
      ChooseRanges(calibration, options.range_method.value_or(clips ? RangeMethod::kMse : RangeMethod::kMinMax));

  if (Uses(options, Refinement::kClipBeforeLog) && ClipBeforeLog(fit.graph, placement, fit.ranges)) {
    fit.applied.insert(Refinement::kClipBeforeLog);
  }
  ImposeFixedRanges(placement, TraitsOf(options.placement.target), fit.ranges);
  RETURN_IF_ERROR(Pin(placement, options.pinned_ranges, fit.ranges));
  ShareRanges(placement, options.pinned_ranges, fit.ranges);

  ActivationRanges ranges = fit.ranges;
  InputGains gains;
  if (Uses(options, Refinement::kEqualizeChannels)) {
    ASSIGN_OR_RETURN(gains, EqualizeChannels(fit.graph, placement, ranges, fit.plan.weight_format));
    if (!gains.empty()) fit.applied.insert(Refinement::kEqualizeChannels);
  }
  for (const auto& [name, range] : ranges) fit.plan.ranges[name] = range.whole;
  if (RoundsOnData(options)) RoundAllWeights(calibration, gains, options, fit);
  RETURN_IF_ERROR(options.run.CheckStop());
  for (const Refinement refinement : {Refinement::kCompensateRounding, Refinement::kCorrectBias}) {
    if (Uses(options, refinement) && !fit.plan.weights.empty()) fit.applied.insert(refinement);
  }
  if (Uses(options, Refinement::kOversampleInputs)) RETURN_IF_ERROR(OversampleInputs(fit, options.placement));
  return fit;
}

}  // namespace quantize
