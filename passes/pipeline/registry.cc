#include "passes/registry.h"

#include <algorithm>

#include "absl/strings/str_split.h"
#include "passes/inference/to_inference.h"
#include "passes/lower/lower_eightbit.h"
#include "passes/pipeline/user_pass.h"
#include "passes/portable/portable.h"
#include "passes/simplify/simplify.h"
#include "passes/simplify/unroll_loops.h"
#include "passes/targets/classic/lower_classic.h"
#include "rewriter/graph/suggestions.h"
#include "rewriter/graph/verifier.h"
#include "rewriter/ops/ops.h"

namespace quantize {
namespace {

constexpr char kToInference[] = "to_inference";

struct Step {
  PassDescription description;
  std::function<absl::Status(Graph&, PassContext&, const PipelineData&)> run;
};

absl::Status FakeQuantize(Graph& graph, PassContext&, const PipelineData& data) {
  FitOptions options = WithoutTrials(data.fit);
  // A second run finds the pinned tensors quantized already, and must change nothing.
  const Placement placement = PlaceQuantizers(graph, options.placement);
  const auto is_quantized = [](const Layer& layer) { return layer.weights.quantizer != nullptr; };
  if (placement.sites.empty() && std::all_of(placement.layers.begin(), placement.layers.end(), is_quantized)) {
    options.pinned_ranges.clear();
  }
  Calibration calibration;
  if (data.calibration != nullptr) {
    ASSIGN_OR_RETURN(calibration, CalibrateFor(graph, *data.calibration, options));
  }
  ASSIGN_OR_RETURN(Fit fit, FitPlan(graph, calibration, options));
  graph = std::move(fit.graph);
  return InsertFakeQuant(graph, PlaceQuantizers(graph, options.placement), fit.plan).status();
}

std::vector<Step> AllSteps() {
  std::vector<Step> steps;
  const auto add_passes = [&](std::span<const Pass> passes) {
    for (const Pass& pass : passes) {
      steps.push_back({{std::string(pass.name), std::string(pass.summary)},
                       [&pass](Graph& graph, PassContext& context, const PipelineData&) {
                         return RunPasses({&pass, 1}, graph, context).status();
                       }});
    }
  };
  const auto add_stage = [&](PassDescription description, absl::Status (*stage)(Graph&, PassContext&)) {
    steps.push_back({std::move(description), [stage](Graph& graph, PassContext& context, const PipelineData&) {
                       return stage(graph, context);
                     }});
  };
  add_stage({kToInference, "First in a pipeline: finds inputs and outputs, removes training and freezes variables"},
            [](Graph&, PassContext&) { return InvalidArgument("%s can only be the first pass", kToInference); });
  add_passes(InferencePasses());
  add_passes(SimplifyPasses());
  add_stage({"simplify", "Repeats all the simplifying passes until none finds work"}, Simplify);
  add_passes(kUnrollingPasses);
  steps.push_back(
      {{"insert_fake_quant", "Places quantizers, finds their ranges and inserts FakeQuant nodes"}, FakeQuantize});
  add_passes({&kLowerEightbit, 1});
  add_passes({&kLowerClassic, 1});
  add_passes(PortablePasses());
  add_stage({"make_portable", "Runs all the passes that ready a graph for TensorFlow 1.14 and 2.x"}, MakePortable);
  return steps;
}

absl::StatusOr<const Step*> FindStep(const std::vector<Step>& steps, const std::string& name) {
  const auto found =
      std::find_if(steps.begin(), steps.end(), [&](const Step& step) { return step.description.name == name; });
  if (found != steps.end()) return &*found;
  std::vector<std::string> names;
  for (const Step& step : steps) names.push_back(step.description.name);
  return InvalidArgument("there is no pass '%s'; %s", name,
                         DidYouMean(name, names, "`quantize transform --list` shows them"));
}

absl::StatusOr<std::vector<Step>> StepsWith(std::span<const UserPass> user_passes) {
  std::vector<Step> steps = AllSteps();
  for (const UserPass& pass : user_passes) {
    if (FindStep(steps, pass.name).ok()) return InvalidArgument("the name of the pass '%s' is taken", pass.name);
    steps.push_back({{pass.name}, [&pass](Graph& graph, PassContext& context, const PipelineData&) {
                       return RunUserPass(pass, graph, context).status();
                     }});
  }
  return steps;
}

void AssumeInterface(Graph& graph) {
  std::vector<const Node*> inputs;
  std::vector<Output> outputs;
  for (const Node* node : graph.nodes()) {
    const bool is_tip = node->uses().empty() && node->control_outputs().empty();
    if (node->Is("Placeholder")) {
      inputs.push_back(node);
    } else if (is_tip || node->attrs().contains(kGraphOutputAttr)) {
      outputs.push_back({node->name(), node->output()});
    }
  }
  if (graph.inputs().empty()) graph.SetInputs(std::move(inputs));
  if (graph.outputs().empty()) graph.SetOutputs(std::move(outputs));
}

}  // namespace

std::vector<PassDescription> ListPasses() {
  std::vector<PassDescription> descriptions;
  for (const Step& step : AllSteps()) descriptions.push_back(step.description);
  return descriptions;
}

absl::StatusOr<Pipeline> ParsePipeline(absl::string_view text, std::span<const UserPass> user_passes) {
  ASSIGN_OR_RETURN(const std::vector<Step> steps, StepsWith(user_passes));
  Pipeline pipeline;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    for (const absl::string_view name :
         absl::StrSplit(line.substr(0, line.find('#')), absl::ByAnyChar(" \t\r,"), absl::SkipEmpty())) {
      RETURN_IF_ERROR(FindStep(steps, pipeline.emplace_back(name)).status());
    }
  }
  return pipeline;
}

absl::Status RunPipeline(const Pipeline& pipeline, Graph& graph, PassContext& context, const PipelineData& data) {
  AssumeInterface(graph);
  RETURN_IF_ERROR(VerifyGraph(graph));
  RETURN_IF_ERROR(InferTypes(graph));
  ASSIGN_OR_RETURN(const std::vector<Step> steps, StepsWith(data.user_passes));
  for (const std::string& name : pipeline) {
    RETURN_IF_ERROR(data.fit.run.CheckStop());
    ASSIGN_OR_RETURN(const Step* step, FindStep(steps, name));
    RETURN_IF_ERROR(step->run(graph, context, data));
  }
  RestoreOutputNames(graph);
  return absl::OkStatus();
}

absl::StatusOr<Quantized> Transform(const Model& model, const Pipeline& pipeline, const QuantizeOptions& options) {
  const bool asks_for_inference = !pipeline.empty() && pipeline.front() == kToInference;
  const bool is_whole = !asks_for_inference && options.inference.inputs.empty() && options.inference.outputs.empty();
  Quantized result;
  Graph graph = model.graph.Clone();
  if (!is_whole) {
    ASSIGN_OR_RETURN(InferenceGraph inference, ToInference(model, options.inference));
    graph = std::move(inference.graph);
    result.report.notes = std::move(inference.notes);
  }
  PassContext context;
  std::unique_ptr<Dataset> calibration;
  if (options.calibration) {
    // The inputs and their types must be known before their data is opened.
    RETURN_IF_ERROR(At(model.path.string(), RunPipeline({}, graph, context)));
    ASSIGN_OR_RETURN(calibration, options.calibration(DataInputsOf(graph)));
  }
  const Pipeline rest(pipeline.begin() + (asks_for_inference ? 1 : 0), pipeline.end());
  RETURN_IF_ERROR(At(model.path.string(),
                     RunPipeline(rest, graph, context, {calibration.get(), options.fit, options.user_passes})));
  result.report.declined = std::move(context.declined);
  ASSIGN_OR_RETURN(result.bytes, is_whole && model.container == Container::kMetaGraphDef
                                     ? SerializeMetaGraph(graph, model.meta, options.write.encoding)
                                     : SerializeGraph(graph, options.write.encoding));
  return result;
}

}  // namespace quantize
