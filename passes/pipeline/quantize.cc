#include "passes/quantize.h"

#include <fnmatch.h>

#include <algorithm>

#include "passes/pipeline/data_split.h"
#include "passes/pipeline/executable.h"
#include "passes/pipeline/search.h"
#include "passes/pipeline/user_pass.h"
#include "passes/quantize/ranges_without_data.h"
#include "passes/report/make_report.h"
#include "passes/samples/synthetic.h"
#include "passes/simplify/simplify.h"
#include "passes/simplify/unroll_loops.h"
#include "passes/targets/refusals.h"
#include "rewriter/graph/suggestions.h"

namespace quantize {
namespace {

absl::StatusOr<InferenceGraph> LoadReference(const Model& model, const QuantizeOptions& options) {
  InferenceOptions inference = options.inference;
  if (!inference.settling_batch && (options.calibration || !options.input_ranges.empty())) {
    inference.settling_batch = [&](const Graph& graph) -> absl::StatusOr<std::vector<Tensor>> {
      constexpr int64_t kSettlingSamples = 8;
      ASSIGN_OR_RETURN(const std::unique_ptr<Dataset> data,
                       options.calibration ? options.calibration(DataInputsOf(graph))
                                           : SyntheticDataset(graph, kSettlingSamples, options.input_ranges));
      ASSIGN_OR_RETURN(Batch batch, ReadBatch(graph, *data, 0, kSettlingSamples));
      return std::move(batch.feeds);
    };
  }
  return ToInference(model, inference);
}

absl::Status SimplifyWithUserPasses(Graph& graph, PassContext& context, const QuantizeOptions& options) {
  RETURN_IF_ERROR(options.fit.run.CheckStop());
  RETURN_IF_ERROR(Simplify(graph, context));
  for (const UserPass& pass : options.user_passes) {
    ASSIGN_OR_RETURN(const bool changed, RunUserPass(pass, graph, context));
    if (!changed) continue;
    // What this declines has been remarked on already.
    PassContext again;
    RETURN_IF_ERROR(Simplify(graph, again));
  }
  return options.fit.run.CheckStop();
}

absl::Status SimplifyFor(const QuantizeOptions& options, Graph& graph, PassContext& context) {
  RETURN_IF_ERROR(SimplifyWithUserPasses(graph, context, options));
  const Target target = options.target;
  if (!TraitsOf(target).unrolls_loops) return absl::OkStatus();
  PassContext unrolling;
  ASSIGN_OR_RETURN(const bool unrolled, RunPasses(kUnrollingPasses, graph, unrolling));
  Refusals refusals;
  for (const Remark& remark : unrolling.declined) refusals.AddControlFlow(remark.node, remark.reason);
  RETURN_IF_ERROR(refusals.ToStatus(target));
  return unrolled ? Simplify(graph, context = {}) : absl::OkStatus();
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
  return InvalidArgument("--keep-float '%s' matches no node; %s", pattern,
                         DidYouMean(pattern, NodeNames(graph), "`quantize inspect --graph` lists their names"));
}

// The float stages inside our recipes would be taken for layers, and rounded a second time.
absl::Status CheckNotLowered(const Graph& graph) {
  for (const Node* node : graph.nodes()) {
    const Node* reader = node->output().sole_reader();
    if (IsIntegerLayer(*node) && (node->Is("DepthwiseConv2dNative") || (reader != nullptr && reader->Is("Cast")))) {
      return InvalidArgument("it is eightbit already, as %s shows; convert the float model that it was made from",
                             node->label());
    }
  }
  return absl::OkStatus();
}

std::string Remedy(const std::vector<LayerHarm>& harm, const QuantizeOptions& options) {
  constexpr size_t kMostNamed = 5;
  std::string text;
  if (!harm.empty()) text = "\nThe error arises most in these layers (SQNR with only that layer quantized):";
  for (size_t i = 0; i < std::min(harm.size(), kMostNamed); ++i) {
    absl::StrAppendFormat(&text, "\n  %5.1f dB  %s", harm[i].alone_db, harm[i].name);
    if (harm[i].measured_with > 1) absl::StrAppendFormat(&text, " (the average of %d layers)", harm[i].measured_with);
  }
  return absl::StrCat(text, "\nTry ", options.calibration ? "--effort best" : "--calibration with real samples",
                      options.all_integer ? ", leaving out --all-integer" : "",
                      ", --keep-float on those layers, `quantize qat`, or a lower --min-sqnr.");
}

absl::Status SendReport(const Model& model, const QuantizeOptions& options, const Report& summary,
                        const Attempt& attempt, const std::vector<LayerHarm>& harm, const VerificationData& data) {
  const Judged& result = attempt.judged;
  const Target stage = options.target == Target::kFloat ? Target::kFloat : Target::kFakeQuant;
  ASSIGN_OR_RETURN(const Graph fake_quant,
                   BuildGraph({attempt.fit.graph.Clone(), result.plan}, result.placement, stage));
  Conversion conversion{.source = model.path.string(),
                        .options = options,
                        .summary = summary,
                        .verdict = Judge(summary.verification, options),
                        .result_bytes = std::ssize(result.candidate.bytes),
                        .graph = attempt.fit.graph,
                        .fake_quant = fake_quant,
                        .samples = data.samples.get(),
                        .samples_are_synthetic = data.is_synthetic};
  for (const LayerHarm& layer : harm) {
    if (layer.measured_with == 1) conversion.alone_db[layer.name] = layer.alone_db;
  }
  ASSIGN_OR_RETURN(const std::string json, MakeReport(conversion));
  return options.report(json);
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
  options.fit.placement.target = options.target;
  options.fit.placement.rounds_interface = options.write.integer_io;
  if (options.write.integer_io && options.target != Target::kTflite && options.target != Target::kOnnx) {
    return InvalidArgument("--integer-io is for the targets tflite and onnx");
  }
  if (options.write.expand_hard_swish && options.target != Target::kTflite) {
    return InvalidArgument("--expand-hard-swish is for the target tflite");
  }
  if (options.write.signed_weights && options.target != Target::kOnnx) {
    return InvalidArgument("--signed-weights is for the target onnx");
  }
  if (options.fit.weight_bits < 2 || options.fit.weight_bits > 8) return InvalidArgument("weights take 2 to 8 bits");
  ASSIGN_OR_RETURN(InferenceGraph reference, LoadReference(model, options));
  RETURN_IF_ERROR(At(model.path.string(), CheckNotLowered(reference.graph)));
  ASSIGN_OR_RETURN(DataSplit data, OpenData(reference.graph, options));
  if (!data.note.empty()) reference.notes.push_back(data.note);
  const Verifier verifier(reference.graph, std::move(data.judging), options.fit.run);
  Graph graph = reference.graph.Clone();
  PassContext context;
  RETURN_IF_ERROR(At(model.path.string(), SimplifyFor(options, graph, context)));
  Report report{.notes = std::move(reference.notes),
                .declined = std::move(context.declined),
                .float_bytes = ConstantBytes(graph)};
  for (const std::string& pattern : options.keep_float)
    RETURN_IF_ERROR(KeepFloat(graph, pattern, options.fit.placement));

  if (data.fitting == nullptr && !options.input_ranges.empty() && options.target != Target::kFloat) {
    ASSIGN_OR_RETURN(ActivationRanges estimated,
                     RangesWithoutData(graph, options.fit.placement, FindBatchNormMoments(reference.graph),
                                       options.input_ranges, options.fit.run));
    report.notes.push_back(
        absl::StrFormat("Estimated %d ranges from --input-range and the BatchNorm statistics.", estimated.size()));
    options.fit.pinned_ranges.merge(estimated);
  }

  ASSIGN_OR_RETURN(Attempt attempt, BestAttempt(graph, data.fitting.get(), verifier, options));

  options.fit.placement = attempt.placement;
  Judged& result = attempt.judged;
  std::vector<LayerHarm> harm;
  const bool may_guard = !options.all_integer && NeedsGuard(result.verification, options);
  if (options.target != Target::kFloat && (may_guard || !Judge(result.verification, options).ok())) {
    ASSIGN_OR_RETURN(harm, MeasureHarm(attempt.fit, verifier, options));
  }
  if (may_guard) {
    ASSIGN_OR_RETURN(result, Guard(attempt.fit, harm, std::move(result), verifier, options));
  }

  report.refinements = std::move(result.candidate.refinements);
  report.inputs = std::move(result.candidate.inputs);
  report.outputs = std::move(result.candidate.outputs);
  report.layers = std::move(result.candidate.layers);
  report.float_ops = std::move(result.candidate.float_ops);
  report.declined.append_range(result.candidate.declined);
  report.verification = std::move(result.verification);
  if (given.report) RETURN_IF_ERROR(SendReport(model, given, report, attempt, harm, verifier.data()));
  if (const absl::Status verdict = Judge(report.verification, options); !verdict.ok()) {
    return absl::Status(verdict.code(), absl::StrCat(verdict.message(), Remedy(harm, options)));
  }
  return Quantized{std::move(result.candidate.bytes), std::move(report), std::move(attempt.fit.ranges)};
}

absl::StatusOr<Verification> Verify(const Model& reference, const Model& candidate, const QuantizeOptions& options) {
  InferenceOptions inference = options.inference;
  ASSIGN_OR_RETURN(const InferenceGraph against, ToExecutable(candidate, {.inputs = inference.inputs,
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
  const Verifier verifier(source.graph, std::move(data.judging), options.fit.run);
  return At(candidate.path.string(), verifier.Check(against.graph));
}

}  // namespace quantize
