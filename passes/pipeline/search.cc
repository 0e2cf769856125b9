#include "passes/pipeline/search.h"

#include "passes/quantize/recenter_layers.h"

namespace quantize {
namespace {

// Refinements that are put to the test together, and the gain that they must show.
struct Stage {
  std::vector<Refinement> refinements;
  double margin_db = 0;
};

// The largest source of error comes first, since it would hide the gain from the others.
std::vector<Stage> Stages(const Graph& graph, Effort effort) {
  // Oversampling makes the graph a little slower, so it has to pay.
  const Stage oversample = {{Refinement::kOversampleInputs}, 1};
  // What clipping loses is rare, and a few samples may not show it.
  const Stage clip = {{Refinement::kClipRanges}, 0.5};
  // Each trial lowers, writes and packs all the weights again.
  constexpr int64_t kLargeBytes = 10'000'000;
  if (effort != Effort::kBest && ConstantBytes(graph) > kLargeBytes) {
    return {{{Refinement::kEqualizeChannels, Refinement::kCorrectBias, Refinement::kCompensateRounding}}};
  }
  if (effort != Effort::kBest) {
    return {oversample,
            {{Refinement::kEqualizeChannels}},
            clip,
            {{Refinement::kCorrectBias, Refinement::kCompensateRounding}}};
  }
  return {oversample,
          {{Refinement::kEqualizeChannels}},
          clip,
          {{Refinement::kCorrectBias}},
          {{Refinement::kCompensateRounding}},
          oversample,
          {{Refinement::kEqualizeChannels}}};
}

bool IsBetter(const Verification& a, const Verification& b, double margin_db) {
  // With nothing to compare, a refinement that costs nothing is trusted.
  if (!a.Score() || !b.Score()) return margin_db == 0;
  return *a.Score() >= *b.Score() + margin_db;
}

class Search {
 public:
  Search(const Verifier& verifier, const QuantizeOptions& options) : verifier_(verifier), options_(options) {}

  // Takes `fit` if it is the first, or better than the best so far.
  absl::StatusOr<bool> Offer(Fit fit, double margin_db = 0) {
    if (best_ && fit.applied == best_->fit.applied) return false;
    // The plain result rarely wins, and is cheap to build again.
    if (best_ && best_->fit.applied.empty()) std::string().swap(best_->judged.candidate.bytes);
    ASSIGN_OR_RETURN(Judged judged, BuildAndVerify(fit, options_.fit.placement, verifier_, options_));
    if (best_ && !IsBetter(judged.verification, best_->judged.verification, margin_db)) return false;
    best_ = {std::move(fit), std::move(judged), options_.fit.placement};
    return true;
  }

  // Starts with no refinement, and adds each stage that helps.
  absl::Status Refine(const Graph& graph, const Calibration& calibration) {
    FitOptions chosen = options_.fit;
    for (const auto& [name, refinement] : RefinementNames()) chosen.without.insert(refinement);
    ASSIGN_OR_RETURN(Fit plain, FitPlan(graph, calibration, chosen));
    RETURN_IF_ERROR(Offer(std::move(plain)).status());
    std::vector<Stage> stages = Stages(graph, chosen.effort);
    if (!Logarithms(graph).empty()) stages.insert(stages.begin(), {{Refinement::kClipBeforeLog}, 0.5});
    int64_t done = 0;
    for (const Stage& stage : stages) {
      FitOptions trial = chosen;
      for (const Refinement refinement : stage.refinements) {
        if (!options_.fit.without.contains(refinement)) trial.without.erase(refinement);
      }
      if (trial.without != chosen.without) {
        ASSIGN_OR_RETURN(Fit fit, FitPlan(graph, calibration, trial));
        ASSIGN_OR_RETURN(const bool helps, Offer(std::move(fit), stage.margin_db));
        if (helps) chosen = std::move(trial);
      }
      chosen.run.Report("refining", ++done, static_cast<int64_t>(stages.size()));
    }
    return absl::OkStatus();
  }

  // The corrections hold only while every layer is quantized, so the plan that goes on to the guard is without them.
  absl::Status Recenter(const Dataset& data) {
    if (options_.fit.without.contains(Refinement::kRecenterLayers)) return absl::OkStatus();
    Fit fit = best_->fit.Clone();
    QuantizationPlan uncorrected = fit.plan;
    RETURN_IF_ERROR(RecenterLayers(fit, data, options_.fit));
    RETURN_IF_ERROR(Offer(std::move(fit)).status());
    best_->fit.plan = std::move(uncorrected);
    best_->fit.applied.erase(Refinement::kRecenterLayers);
    return absl::OkStatus();
  }

  absl::StatusOr<Attempt> TakeBest() {
    if (Candidate& candidate = best_->judged.candidate; candidate.bytes.empty()) {
      ASSIGN_OR_RETURN(candidate, BuildCandidate(best_->fit, best_->placement, options_.target, options_.write));
    }
    return *std::move(best_);
  }

 private:
  const Verifier& verifier_;
  const QuantizeOptions& options_;
  std::optional<Attempt> best_;
};

// A table has one grid for all channels on both its sides, which can leave quiet channels only a few codes. In float,
// the activation takes the layer's exact result and its channels can be equalized; that costs less than a float layer.
absl::StatusOr<Attempt> OrWithFloatActivations(Attempt with_tables, const Graph& graph, const Calibration& calibration,
                                               const Verifier& verifier, QuantizeOptions options) {
  constexpr double kWorthwhileDb = 3;
  if (!NeedsGuard(with_tables.judged.verification, options)) return with_tables;
  for (const Site& site : PlaceQuantizers(graph, with_tables.placement).sites) {
    if (site.producer.kind != Computation::Kind::kTable) continue;
    for (const Node* node : site.producer.nodes)
      options.fit.placement.keep_float[node->name()] = "as a table it loses too much";
  }
  const bool has_tables = options.fit.placement.keep_float != with_tables.placement.keep_float;
  if (!has_tables || !options.fit.pinned_ranges.empty()) return with_tables;
  Search search(verifier, options);
  RETURN_IF_ERROR(search.Refine(graph, calibration));
  ASSIGN_OR_RETURN(Attempt in_float, search.TakeBest());
  return std::move(
      IsBetter(in_float.judged.verification, with_tables.judged.verification, kWorthwhileDb) ? in_float : with_tables);
}

}  // namespace

absl::StatusOr<Attempt> BestAttempt(const Graph& graph, const Dataset* data, const Verifier& verifier,
                                    const QuantizeOptions& options) {
  Search search(verifier, options);
  if (options.target == Target::kFloat) {
    RETURN_IF_ERROR(search.Offer({graph.Clone()}).status());
    return search.TakeBest();
  }
  Calibration calibration;
  if (data != nullptr) {
    ASSIGN_OR_RETURN(calibration, CalibrateFor(graph, *data, options.fit));
  }
  if (data == nullptr || options.fit.effort == Effort::kFast) {
    ASSIGN_OR_RETURN(Fit fit, FitPlan(graph, calibration, WithoutTrials(options.fit)));
    RETURN_IF_ERROR(search.Offer(std::move(fit)).status());
  } else {
    RETURN_IF_ERROR(search.Refine(graph, calibration));
    RETURN_IF_ERROR(search.Recenter(*data));
    if (!options.all_integer) {
      ASSIGN_OR_RETURN(Attempt with_tables, search.TakeBest());
      return OrWithFloatActivations(std::move(with_tables), graph, calibration, verifier, options);
    }
  }
  return search.TakeBest();
}

}  // namespace quantize
