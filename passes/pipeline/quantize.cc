#include "passes/quantize.h"

#include <fnmatch.h>

#include <algorithm>

#include "absl/strings/str_join.h"
#include "passes/pipeline/data_split.h"
#include "passes/pipeline/guard.h"
#include "passes/quantize/ranges_without_data.h"
#include "passes/simplify/simplify.h"

namespace quantize {
namespace {

absl::StatusOr<InferenceGraph> LoadReference(const Model& model, const QuantizeOptions& options) {
  InferenceOptions inference = options.inference;
  if (options.calibration && !inference.settling_batch) {
    inference.settling_batch = [&](const Graph& graph) -> absl::StatusOr<std::vector<Tensor>> {
      constexpr int64_t kSettlingSamples = 8;
      ASSIGN_OR_RETURN(const std::unique_ptr<Dataset> data, options.calibration(DataInputsOf(graph)));
      ASSIGN_OR_RETURN(Batch batch, ReadBatch(graph, *data, 0, kSettlingSamples));
      return std::move(batch.feeds);
    };
  }
  return ToInference(model, inference);
}

// A layer is named by its product or by its bias, which is where a folded BatchNorm's name ends up.
absl::Status KeepFloat(const Graph& graph, const std::string& pattern, PlacementOptions& placement) {
  bool matched = false;
  for (const Node* node : graph.nodes()) {
    if (fnmatch(pattern.c_str(), node->name().c_str(), 0) != 0) continue;
    const std::optional<Layer> layer = LayerEndingAt(node->output());
    placement.keep_float[layer ? layer->node->name() : node->name()] = "it matches --keep-float " + pattern;
    matched = true;
  }
  if (matched) return absl::OkStatus();
  return InvalidArgument("--keep-float '%s' matches no node; `quantize inspect --graph` lists their names", pattern);
}

struct Attempt {
  Fit fit;
  Judged judged;
};

absl::StatusOr<Attempt> Try(const Graph& graph, const Calibration& calibration, const FitOptions& fit_options,
                            const Verifier& verifier, const QuantizeOptions& options) {
  Attempt attempt;
  if (options.target == Target::kFloat) {
    attempt.fit.graph = graph.Clone();
  } else {
    ASSIGN_OR_RETURN(attempt.fit, FitPlan(graph, calibration, fit_options));
  }
  ASSIGN_OR_RETURN(attempt.judged, BuildAndVerify(attempt.fit, fit_options.placement, verifier, options));
  return attempt;
}

// Refinements are fitted on samples and can overfit them, so the held-out ones have the last word: on all of them
// together, or at best effort on each.
absl::StatusOr<Attempt> BestAttempt(const Graph& graph, const Calibration& calibration, const Verifier& verifier,
                                    const QuantizeOptions& options, Report& report) {
  FitOptions chosen = options.fit;
  ASSIGN_OR_RETURN(Attempt best, Try(graph, calibration, chosen, verifier, options));
  if (calibration.tensors.empty() || chosen.effort == Effort::kFast) return best;
  std::vector<std::vector<std::string>> omissions(chosen.effort == Effort::kBest ? 0 : 1);
  for (const auto& [name, refinement] : RefinementNames()) {
    if (chosen.without.contains(refinement)) continue;
    if (chosen.effort == Effort::kBest) omissions.emplace_back();
    omissions.back().push_back(name);
  }
  for (const std::vector<std::string>& omitted : omissions) {
    if (omitted.empty()) continue;
    FitOptions plainer = chosen;
    for (const std::string& name : omitted) plainer.without.insert(RefinementNames().at(name));
    ASSIGN_OR_RETURN(Attempt trial, Try(graph, calibration, plainer, verifier, options));
    const double gain = trial.judged.verification.WorstDb() - best.judged.verification.WorstDb();
    if (gain <= 0) continue;
    report.notes.push_back(
        absl::StrFormat("Left out %s: the result is %.1f dB better without.", absl::StrJoin(omitted, ", "), gain));
    best = std::move(trial);
    chosen = std::move(plainer);
  }
  return best;
}

std::string Remedy(const std::vector<LayerHarm>& harm, const QuantizeOptions& options) {
  constexpr size_t kMostNamed = 5;
  std::string text;
  if (!harm.empty()) text = "\nThe error arises most in these layers (SQNR with only that layer quantized):";
  for (size_t i = 0; i < std::min(harm.size(), kMostNamed); ++i) {
    absl::StrAppendFormat(&text, "\n  %5.1f dB  %s", harm[i].alone_db, harm[i].name);
  }
  return absl::StrCat(text, "\nTry ", options.calibration ? "--effort best" : "--calibration with real samples",
                      options.all_integer ? ", leaving out --all-integer" : "",
                      ", --keep-float on those layers, `quantize qat`, or a lower --min-sqnr.");
}

}  // namespace

absl::Status Judge(const Verification& verification, const QuantizeOptions& options) {
  const std::string samples = absl::StrCat(verification.samples, " ", verification.source);
  if (const Comparison* worst = verification.Worst(); worst != nullptr && *worst->sqnr_db < options.min_sqnr_db) {
    return {kVerificationFailed,
            absl::StrFormat("verification failed: '%s' has an SQNR of %.1f dB on %s, below the %g dB required.",
                            worst->name, *worst->sqnr_db, samples, options.min_sqnr_db)};
  }
  if (verification.top1 && verification.top1->loss() > options.max_top1_loss) {
    return {kVerificationFailed,
            absl::StrFormat(
                "verification failed: top-1 falls from %.2f%% to %.2f%% on %s, more than the %g points allowed.",
                verification.top1->reference_percent, verification.top1->candidate_percent, samples,
                options.max_top1_loss)};
  }
  return absl::OkStatus();
}

absl::StatusOr<Quantized> Quantize(const Model& model, const QuantizeOptions& given) {
  QuantizeOptions options = given;
  if (options.fit.weight_bits < 2 || options.fit.weight_bits > 8) return InvalidArgument("weights take 2 to 8 bits");
  ASSIGN_OR_RETURN(InferenceGraph reference, LoadReference(model, options));
  Graph graph = reference.graph.Clone();
  PassContext context;
  RETURN_IF_ERROR(At(model.path.string(), Simplify(graph, context)));
  Report report{.notes = std::move(reference.notes),
                .declined = std::move(context.declined),
                .float_bytes = ConstantBytes(graph)};
  for (const std::string& pattern : options.keep_float)
    RETURN_IF_ERROR(KeepFloat(graph, pattern, options.fit.placement));

  ASSIGN_OR_RETURN(DataSplit data, OpenData(reference.graph, options));
  Calibration calibration;
  if (data.fitting != nullptr && options.target != Target::kFloat) {
    ASSIGN_OR_RETURN(calibration, CalibrateFor(graph, *data.fitting, options.fit));
  }
  ASSIGN_OR_RETURN(const Verifier verifier,
                   Verifier::Create(reference.graph, std::move(data.judging), options.fit.run));
  reference.graph = Graph();
  ASSIGN_OR_RETURN(Attempt attempt, BestAttempt(graph, calibration, verifier, options, report));

  Judged& result = attempt.judged;
  std::vector<LayerHarm> harm;
  const bool may_guard = !options.all_integer && NeedsGuard(result.verification, options);
  if (options.target != Target::kFloat && (may_guard || !Judge(result.verification, options).ok())) {
    ASSIGN_OR_RETURN(harm, MeasureHarm(attempt.fit, verifier, options));
  }
  if (may_guard) {
    ASSIGN_OR_RETURN(result, Guard(attempt.fit, harm, std::move(result), verifier, options));
  }
  if (const absl::Status verdict = Judge(result.verification, options); !verdict.ok()) {
    return absl::Status(verdict.code(), absl::StrCat(verdict.message(), Remedy(harm, options)));
  }

  report.inputs = DescribeInputs(result.candidate.graph);
  report.outputs = DescribeOutputs(result.candidate.graph);
  report.layers = std::move(result.candidate.layers);
  report.float_ops = std::move(result.candidate.float_ops);
  report.declined.insert(report.declined.end(), result.candidate.declined.begin(), result.candidate.declined.end());
  report.verification = std::move(result.verification);
  return Quantized{std::move(result.candidate.bytes), std::move(report), std::move(attempt.fit.ranges)};
}

absl::StatusOr<Verification> Verify(const Model& reference, const Model& candidate, const QuantizeOptions& options) {
  InferenceOptions inference = options.inference;
  ASSIGN_OR_RETURN(const InferenceGraph against, ToInference(candidate, {.inputs = inference.inputs,
                                                                         .outputs = inference.outputs,
                                                                         .input_shapes = inference.input_shapes}));
  const bool discovers = inference.inputs.empty() && inference.outputs.empty();
  const auto names_of = [](const std::vector<Endpoint>& endpoints) {
    std::vector<std::string> names;
    for (const Endpoint& endpoint : endpoints) names.push_back(endpoint.name);
    return names;
  };
  if (inference.outputs.empty()) inference.outputs = names_of(against.outputs);
  ASSIGN_OR_RETURN(InferenceGraph source, ToInference(reference, inference));
  if (discovers && names_of(source.inputs) != names_of(against.inputs)) {
    inference.inputs = names_of(against.inputs);
    ASSIGN_OR_RETURN(source, ToInference(reference, inference));
  }
  if (source.inputs.size() != against.inputs.size()) {
    return InvalidArgument("%s has %d inputs and %s has %d; name them with --inputs", reference.path.string(),
                           source.inputs.size(), candidate.path.string(), against.inputs.size());
  }
  ASSIGN_OR_RETURN(DataSplit data, OpenData(against.graph, options));
  ASSIGN_OR_RETURN(const Verifier verifier, Verifier::Create(source.graph, std::move(data.judging), options.fit.run));
  return At(candidate.path.string(), verifier.Check(against.graph));
}

}  // namespace quantize
