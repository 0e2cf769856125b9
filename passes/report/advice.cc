#include "passes/report/advice.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_replace.h"

namespace quantize {
namespace {

// Above this, a result or a step is not worth more work.
constexpr double kGoodDb = 30;
constexpr size_t kMostStepsNamed = 3;
constexpr double kOutlierShare = 0.001;

// The share of the grid that all but the outliers lie in.
double UsedShare(const Distribution& distribution, const Grid& grid) {
  const auto outliers = kOutlierShare * static_cast<double>(distribution.total() - distribution.zeros);
  const auto sparse_bins = [outliers](auto bin, auto end) {
    int bins = 0;
    for (int64_t seen = 0; bin != end && static_cast<double>(seen += *bin) <= outliers; ++bin) ++bins;
    return bins;
  };
  const std::vector<int64_t>& counts = distribution.counts;
  const int used =
      Distribution::kBins - sparse_bins(counts.begin(), counts.end()) - sparse_bins(counts.rbegin(), counts.rend());
  return used * (double{distribution.span.max} - distribution.span.min) / Distribution::kBins /
         (grid.high() - grid.low());
}

// For each step, the noise power at the outputs that stems from its own rounding. The noise of a result is traced back
// to the step and to its inputs, in proportion to how much each has. That ranks layers much as quantizing each alone
// does, which their own errors do not: an early error counts for more.
std::vector<double> TraceNoise(const Findings& findings) {
  const auto power = [](std::optional<double> db) { return db ? std::pow(10, -*db / 10) : 0; };
  const auto accumulated = [&](int step) { return power(findings.measurements[step].accumulated_db); };
  std::vector<double> passed_on(findings.steps.size()), own(findings.steps.size());
  std::vector<bool> is_read(findings.steps.size());
  for (int i = static_cast<int>(findings.steps.size()) - 1; i >= 0; --i) {
    if (accumulated(i) == 0) continue;
    const double noise = is_read[i] ? passed_on[i] : accumulated(i);
    double incoming = 0;
    for (const int input : findings.steps[i].inputs) incoming += accumulated(input);
    const double most = incoming > 0 ? 0.9 : 1;
    own[i] = noise * std::min(power(findings.measurements[i].own_db) / accumulated(i), most);
    for (const int input : findings.steps[i].inputs) {
      is_read[input] = true;
      if (incoming > 0) passed_on[input] += (noise - own[i]) * accumulated(input) / incoming;
    }
  }
  return own;
}

class Advisor {
 public:
  Advisor(const Conversion& conversion, const Findings& findings)
      : conversion_(conversion), options_(conversion.options), findings_(findings) {}

  std::vector<Advice> Advise() && {
    if (options_.target == Target::kFloat) {
      return {
          {"quantize", "This is the float graph. Quantize it to see each layer's error.", {"--target", "eightbit"}}};
    }
    OnData();
    const bool is_poor = !conversion_.verdict.ok() || conversion_.summary.verification.WorstDb() < kGoodDb;
    if (is_poor) OnError();
    OnProof();
    return std::move(advice_);
  }

 private:
  bool AnyStep(absl::FunctionRef<bool(const ReportStep&)> holds) const {
    return std::any_of(findings_.steps.begin(), findings_.steps.end(), holds);
  }
  bool IsTrained() const {
    return AnyStep([](const ReportStep& step) { return step.learned_quantizer != nullptr; });
  }

  // The few steps that `rate` gives the lowest figures, all of them below `limit_db`.
  std::vector<int> Worst(double limit_db, absl::FunctionRef<std::optional<double>(int step)> rate) const {
    std::vector<std::pair<double, int>> rated;
    for (int i = 0; i < std::ssize(findings_.steps); ++i) {
      if (const std::optional<double> db = rate(i); db && *db < limit_db) rated.emplace_back(*db, i);
    }
    std::sort(rated.begin(), rated.end());
    std::vector<int> worst;
    for (size_t i = 0; i < std::min(rated.size(), kMostStepsNamed); ++i) worst.push_back(rated[i].second);
    return worst;
  }

  void OnData() {
    if (options_.calibration || !options_.fit.pinned_ranges.empty() || IsTrained()) return;
    const bool at_run_time = AnyStep(
        [](const ReportStep& step) { return step.precision == NodeReport::Precision::kIntegerWithRunTimeRange; });
    advice_.push_back({"calibrate",
                       at_run_time
                           ? "Calibrate on about 100 real samples. Layers then have fixed ranges, which is faster "
                             "than finding them at run time, and what lies between them runs in integers too."
                           : "Calibrate on about 100 real samples, so that the ranges fit real input.",
                       {"--calibration", "DATA"}});
  }

  void OnError() {
    if (options_.fit.weight_bits < 8) {
      advice_.push_back(
          {"more_weight_bits",
           "Each further bit halves the error of the weights, and the file stores a byte for each anyway.",
           {"--weight-bits", "8"}});
    }
    OnRanges();
    if (options_.calibration && options_.fit.effort != Effort::kBest && !IsTrained()) {
      advice_.push_back({"more_effort",
                         "Use every sample and try more refinements. The conversion takes longer.",
                         {"--effort", "best"}});
    }
    if (options_.all_integer && !conversion_.verdict.ok()) {
      advice_.push_back({"allow_float", "Leave out --all-integer, so that the most harmful layers may stay in float."});
    }
    OnHarmfulLayers();
    if (!IsTrained()) {
      advice_.push_back({"train",
                         "If you have the training graph, rewrite it with `quantize qat` and train on, so that the "
                         "weights adapt to the rounding."});
    }
  }

  void OnRanges() {
    const auto where = [&](absl::FunctionRef<bool(const Distribution&, const Grid&)> holds) {
      return Worst(kGoodDb, [&](int index) {
        const ReportStep& step = findings_.steps[index];
        const StepMeasurement& measured = findings_.measurements[index];
        const bool is_ours = step.grid && step.learned_quantizer == nullptr && measured.distribution;
        return is_ours && holds(*measured.distribution, *step.grid) ? measured.own_db : std::nullopt;
      });
    };
    const std::vector<int> narrow = where([](const Distribution& values, const Grid&) {
      return static_cast<double>(values.clipped) > kOutlierShare * static_cast<double>(values.total());
    });
    if (!narrow.empty()) {
      advice_.push_back({"ranges_clip",
                         "These ranges cut off values of the verification samples. Calibrate on more samples, drawn "
                         "and preprocessed like those.",
                         {},
                         narrow});
    }
    const std::vector<int> wide =
        where([](const Distribution& values, const Grid& grid) { return UsedShare(values, grid) < 0.25; });
    if (!wide.empty() && options_.calibration && !options_.fit.range_method) {
      advice_.push_back({"ranges_wide",
                         "Nearly all values use less than a quarter of these ranges. Look for outliers among the "
                         "calibration samples, or let the ranges cut them off.",
                         {"--range-method", "mse"},
                         wide});
    }
  }

  void OnHarmfulLayers() {
    Advice advice{"keep_float",
                  "Keep in float the layers that harm the outputs most. They will run more slowly and take four times "
                  "the space."};
    const std::vector<double> traced = TraceNoise(findings_);
    // Only those that cause a twentieth of the noise or more.
    advice.steps = Worst(conversion_.summary.verification.WorstDb() + 13, [&](int index) -> std::optional<double> {
      const ReportStep& step = findings_.steps[index];
      if (!step.is_layer || !step.has_rounded_weights || RoundedWeightsInput(*step.nodes.front())) return std::nullopt;
      const auto alone = conversion_.alone_db.find(step.name);
      if (alone != conversion_.alone_db.end()) return alone->second;
      // A float layer also spares its input the rounding.
      double noise = traced[index];
      for (const int input : step.inputs) noise += traced[input];
      return conversion_.alone_db.empty() && noise > 0 ? std::optional(-10 * std::log10(noise)) : std::nullopt;
    });
    for (const int index : advice.steps) {
      const std::string pattern =
          absl::StrReplaceAll(findings_.steps[index].name, {{"\\", "\\\\"}, {"*", "\\*"}, {"?", "\\?"}, {"[", "\\["}});
      advice.arguments.insert(advice.arguments.end(), {"--keep-float", pattern});
    }
    if (!advice.steps.empty()) advice_.push_back(std::move(advice));
  }

  void OnProof() {
    const Verification& verification = conversion_.summary.verification;
    if (conversion_.samples == nullptr || conversion_.samples_are_synthetic) {
      advice_.push_back(
          {"verify_on_data",
           "Verify on real samples. Made-up input shows that the graph is wired right, not how accurate it is.",
           {"--validation", "DATA"}});
    } else if (!verification.top1) {
      advice_.push_back({"measure_accuracy",
                         "SQNR only stands in for your task's own measure. For a classifier, give labelled samples to "
                         "compare top-1 accuracy.",
                         {"--validation", "DATA", "--labels", "LABELS"}});
    }
    if (!conversion_.verdict.ok() && verification.WorstDb() < options_.min_sqnr_db && verification.WorstDb() > 0) {
      advice_.push_back({"accept",
                         "If your task tolerates this much error, lower the limit to get the file.",
                         {"--min-sqnr", absl::StrCat(static_cast<int>(verification.WorstDb()))}});
    }
  }

  const Conversion& conversion_;
  const QuantizeOptions& options_;
  const Findings& findings_;
  std::vector<Advice> advice_;
};

}  // namespace

std::vector<Advice> Advise(const Conversion& conversion, const Findings& findings) {
  return Advisor(conversion, findings).Advise();
}

}  // namespace quantize
