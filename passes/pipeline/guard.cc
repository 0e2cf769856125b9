#include "passes/pipeline/guard.h"

#include <algorithm>
#include <cmath>

#include "passes/samples/workload.h"

namespace quantize {
namespace {

constexpr double kGuardDb = 20;
constexpr double kFloatShare = 0.25;
// A smaller gain is not worth a float layer, unless it reaches the goal.
constexpr double kWorthwhileDb = 0.5;

double GoalDb(const QuantizeOptions& options) { return std::max(kGuardDb, options.min_sqnr_db); }

std::vector<LayerHarm> WithinBudget(const std::vector<LayerHarm>& harm, const Graph& graph) {
  double budget = kFloatShare * static_cast<double>(MultiplyAdds(graph));
  std::vector<LayerHarm> chosen;
  for (const LayerHarm& layer : harm) {
    if (static_cast<double>(layer.multiply_adds) > budget) continue;
    budget -= static_cast<double>(layer.multiply_adds);
    chosen.push_back(layer);
  }
  return chosen;
}

PlacementOptions KeepingFloat(std::span<const LayerHarm> layers, PlacementOptions options) {
  for (const LayerHarm& layer : layers) {
    options.keep_float[layer.name] = layer.measured_with == 1
                                         ? absl::StrFormat("quantizing it alone gives %.1f dB", layer.alone_db)
                                         : "it is in one of the most harmful groups of layers";
  }
  return options;
}

// How many trials on how many samples take a few seconds, or the least that will find the worst layers.
struct HarmBudget {
  int64_t trials;
  int64_t samples;
};

HarmBudget HarmBudgetFor(const Graph& graph, int64_t layers, Effort effort) {
  constexpr int64_t kLeastTrials = 26;
  const double work = effort == Effort::kBest ? 4e12 : effort == Effort::kFast ? 5e9 : 2e11;
  // Building a graph and packing its weights, in multiply-adds that take as long.
  const double setup = 2e5 * graph.size() + 20 * static_cast<double>(ConstantBytes(graph));
  const auto trials_on = [&](int64_t samples) {
    const double run = static_cast<double>(MultiplyAdds(graph)) * static_cast<double>(samples);
    return static_cast<int64_t>(work / (setup + run));
  };
  int64_t samples = VerificationSampleCount(graph);
  if (layers > kLeastTrials && trials_on(samples) < layers) samples = std::max<int64_t>(samples / 3, 2);
  return {std::max(trials_on(samples), kLeastTrials), samples};
}

// Quantizes only the layers of `group`, and gives each an equal share of the noise.
absl::Status MeasureGroup(std::span<LayerHarm> group, PlacementOptions all_float, const Fit& fit,
                          const Verifier& verifier, int64_t samples) {
  for (const LayerHarm& layer : group) all_float.keep_float.erase(layer.name);
  ASSIGN_OR_RETURN(const Graph graph, BuildGraph(fit, all_float, Target::kEightbit));
  ASSIGN_OR_RETURN(const Verification verification, verifier.Check(graph, samples));
  for (LayerHarm& layer : group) {
    layer.measured_with = std::ssize(group);
    layer.alone_db = verification.WorstDb() + 10 * std::log10(static_cast<double>(group.size()));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Judged> BuildAndVerify(const Fit& fit, const PlacementOptions& placement, const Verifier& verifier,
                                      const QuantizeOptions& options) {
  Judged judged{.plan = fit.plan, .placement = placement};
  ASSIGN_OR_RETURN(judged.candidate, BuildCandidate(fit, placement, options.target, options.write));
  ASSIGN_OR_RETURN(const Graph written, At("reading the result back", ReadBack(judged.candidate)));
  ASSIGN_OR_RETURN(judged.verification, verifier.Check(written));
  return judged;
}

absl::StatusOr<std::vector<LayerHarm>> MeasureHarm(const Fit& fit, const Verifier& verifier,
                                                   const QuantizeOptions& options) {
  std::vector<LayerHarm> harm;
  for (const Layer& layer : PlaceQuantizers(fit.graph, options.fit.placement).layers) {
    if (layer.weights.quantizer == nullptr) harm.push_back({layer.node->name(), MultiplyAdds(*layer.node)});
  }
  const PlacementOptions all_float = KeepingFloat(harm, options.fit.placement);
  const HarmBudget budget = HarmBudgetFor(fit.graph, std::ssize(harm), options.fit.effort);
  std::vector<std::span<LayerHarm>> groups;
  int64_t trials = 0;
  const auto split = [&](std::span<LayerHarm> whole, size_t parts) -> absl::Status {
    for (size_t i = 0; i < parts; ++i) {
      const size_t first = i * whole.size() / parts, end = (i + 1) * whole.size() / parts;
      RETURN_IF_ERROR(options.fit.run.CheckStop());
      RETURN_IF_ERROR(MeasureGroup(whole.subspan(first, end - first), all_float, fit, verifier, budget.samples));
      if (end - first > 1) groups.push_back(whole.subspan(first, end - first));
      options.fit.run.Report("finding harmful layers", ++trials, std::min<int64_t>(budget.trials, std::ssize(harm)));
    }
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(split(harm, std::ssize(harm) <= budget.trials ? harm.size() : budget.trials * 2 / 5));
  while (!groups.empty()) {
    const auto together_db = [](std::span<LayerHarm> group) {
      return group[0].alone_db - 10 * std::log10(static_cast<double>(group.size()));
    };
    const auto worst =
        std::min_element(groups.begin(), groups.end(), [&](auto a, auto b) { return together_db(a) < together_db(b); });
    const std::span<LayerHarm> group = *worst;
    groups.erase(worst);
    // A large group is halved, which finds one bad layer in the fewest trials.
    const int64_t parts = group.size() > 6 ? 2 : std::ssize(group);
    if (trials + parts > budget.trials) break;
    RETURN_IF_ERROR(split(group, parts));
  }
  std::stable_sort(harm.begin(), harm.end(),
                   [](const LayerHarm& a, const LayerHarm& b) { return a.alone_db < b.alone_db; });
  return harm;
}

bool NeedsGuard(const Verification& verification, const QuantizeOptions& options) {
  return verification.WorstDb() < GoalDb(options) || !Judge(verification, options).ok();
}

absl::StatusOr<Judged> Guard(const Fit& fit, const std::vector<LayerHarm>& harm, Judged all_integer,
                             const Verifier& verifier, const QuantizeOptions& options) {
  const std::vector<LayerHarm> affordable = WithinBudget(harm, fit.graph);
  if (affordable.empty()) return all_integer;
  const auto with_first = [&](size_t count) {
    return BuildAndVerify(fit, KeepingFloat({affordable.data(), count}, options.fit.placement), verifier, options);
  };
  ASSIGN_OR_RETURN(Judged best, with_first(affordable.size()));
  // Short of the goal, settle for the fewest layers that come close to what the whole budget gives.
  const bool reaches_goal = !NeedsGuard(best.verification, options);
  const bool passes = Judge(best.verification, options).ok();
  const double attainable_db = best.verification.WorstDb() - kWorthwhileDb;
  const auto will_do = [&](const Verification& verification) {
    if (reaches_goal) return !NeedsGuard(verification, options);
    return verification.WorstDb() >= attainable_db && (!passes || Judge(verification, options).ok());
  };
  if (will_do(all_integer.verification)) return all_integer;
  for (size_t too_few = 0, enough = affordable.size(); too_few + 1 < enough;) {
    const size_t count = (too_few + enough) / 2;
    ASSIGN_OR_RETURN(Judged trial, with_first(count));
    const bool does = will_do(trial.verification);
    (does ? enough : too_few) = count;
    if (does) best = std::move(trial);
  }
  return best;
}

}  // namespace quantize
