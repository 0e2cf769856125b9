#include "passes/pipeline/guard.h"

#include <algorithm>
#include <cmath>
#include <queue>

#include "passes/samples/workload.h"

namespace quantize {
namespace {

constexpr double kGuardDb = 20;
constexpr double kFloatShare = 0.25;
// A smaller gain is not worth a float layer, unless it reaches the goal.
constexpr double kWorthwhileDb = 0.5;
// A trial builds and runs the whole graph, so one for every layer takes time in the square of their number.
constexpr int64_t kMostHarmTrials = 512;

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

// Halves the most harmful run of layers over and over, and returns the layers that came to be measured alone.
absl::StatusOr<std::vector<LayerHarm>> BisectForHarm(std::span<LayerHarm> all,
                                                     absl::FunctionRef<absl::Status(std::span<LayerHarm>)> measure) {
  using Run = std::span<LayerHarm>;
  const auto is_milder = [](Run a, Run b) {
    return std::pair(a[0].alone_db, a.data()) > std::pair(b[0].alone_db, b.data());
  };
  std::priority_queue<Run, std::vector<Run>, decltype(is_milder)> runs(is_milder, {all});
  std::vector<LayerHarm> singled_out;
  for (int64_t trials = 0; trials < kMostHarmTrials && !runs.empty(); trials += 2) {
    const Run run = runs.top();
    runs.pop();
    for (const Run half : {run.first(run.size() / 2), run.subspan(run.size() / 2)}) {
      RETURN_IF_ERROR(measure(half));
      if (half.size() > 1) {
        runs.push(half);
      } else {
        singled_out.push_back(half[0]);
      }
    }
  }
  return singled_out;
}

PlacementOptions KeepingFloat(std::span<const LayerHarm> layers, PlacementOptions options) {
  for (const LayerHarm& layer : layers) {
    options.keep_float[layer.name] = absl::StrFormat("quantizing it alone gives %.1f dB", layer.alone_db);
  }
  return options;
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
  const int64_t samples = VerificationSampleCount(fit.graph);
  int64_t trials = 0;
  const auto measure =
      [&, total = std::min(std::ssize(harm), kMostHarmTrials)](std::span<LayerHarm> layers) -> absl::Status {
    PlacementOptions alone = all_float;
    for (const LayerHarm& layer : layers) alone.keep_float.erase(layer.name);
    ASSIGN_OR_RETURN(const Graph graph, BuildGraph(fit, alone, Target::kEightbit));
    ASSIGN_OR_RETURN(const Verification verification, verifier.Check(graph, samples));
    // Each is charged an equal share of the noise.
    for (LayerHarm& layer : layers) layer.alone_db = verification.WorstDb() + 10 * std::log10(layers.size());
    options.fit.run.Report("finding harmful layers", ++trials, total);
    return absl::OkStatus();
  };
  if (std::ssize(harm) <= kMostHarmTrials) {
    for (LayerHarm& layer : harm) RETURN_IF_ERROR(measure({&layer, 1}));
  } else {
    ASSIGN_OR_RETURN(harm, BisectForHarm(harm, measure));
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
