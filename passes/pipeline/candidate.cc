#include "passes/pipeline/candidate.h"

#include "absl/strings/str_join.h"
#include "passes/lower/lower_eightbit.h"
#include "passes/pipeline/executable.h"
#include "passes/portable/portable.h"
#include "passes/quantize/on_grid.h"
#include "passes/samples/workload.h"
#include "passes/targets/classic/lower_classic.h"
#include "passes/targets/onnx/write_onnx.h"
#include "passes/targets/tflite/write_tflite.h"
#include "rewriter/graph/verifier.h"
#include "rewriter/ops/ops.h"

namespace quantize {
namespace {

using Precision = NodeReport::Precision;

NodeReport ReportOn(const Node& node, Precision precision, std::string reason = "") {
  return {node.name(), node.op(), precision, std::move(reason), MultiplyAdds(node)};
}

void Describe(const Graph& graph, const Placement& placement, Candidate& candidate) {
  for (const Node* node : graph.nodes()) {
    if (IsIntegerLayer(*node)) candidate.layers.push_back(ReportOn(*node, Precision::kInteger));
  }
  for (const Layer& layer : placement.layers) {
    candidate.layers.push_back(
        ReportOn(*layer.node, IsOnGrid(layer.input()) ? Precision::kInteger : Precision::kIntegerWithRunTimeRange));
  }
  for (const auto& [node, reason] : placement.float_layers)
    candidate.layers.push_back(ReportOn(*node, Precision::kFloat, reason));
  for (const auto& [node, reason] : placement.float_ops)
    candidate.float_ops.push_back(ReportOn(*node, Precision::kFloat, reason));
}

absl::StatusOr<std::string> WriteTarget(Graph& graph, Target target, const WriteOptions& write, PassContext& context) {
  if (target == Target::kOnnx) return WriteOnnx(graph, write, context);
  if (target == Target::kTflite) return WriteTflite(graph, write, context);
  RETURN_IF_ERROR(MakePortable(graph, context));
  return SerializeGraph(graph, write.encoding);
}

// Whether a classic op is safe depends on the grids, so some nodes are left in float only now.
absl::Status LowerAndListFloatOps(Graph& graph, Candidate* description) {
  constexpr Pass kPass = {kLowerClassic.name, kLowerClassic.summary, LowerToClassic};
  PassContext context;
  RETURN_IF_ERROR(RunPasses({&kPass, 1}, graph, context).status());
  for (const Remark& remark : context.declined) {
    const Node* node = graph.Find(remark.node);
    if (description != nullptr && node != nullptr)
      description->float_ops.push_back(ReportOn(*node, Precision::kFloat, remark.reason));
  }
  return absl::OkStatus();
}

absl::Status CheckFixedRanges(const Placement& placement, const QuantizationPlan& plan, Target target) {
  constexpr size_t kMostNamed = 3;
  std::vector<std::string> missing;
  for (const Site& site : placement.sites) {
    if (!FindRange(site.value, plan.ranges)) missing.push_back(site.value.name());
  }
  const size_t count = missing.size();
  if (count == 0) return absl::OkStatus();
  missing.resize(std::min(count, kMostNamed));
  return InvalidArgument(
      "%s needs fixed ranges, and has none for '%s'%s; give --calibration with real samples that reach "
      "every layer, or else --input-range",
      TraitsOf(target).name, absl::StrJoin(missing, "', '"),
      count > kMostNamed ? absl::StrFormat(" and %d more values", count - kMostNamed) : "");
}

}  // namespace

absl::StatusOr<Graph> BuildGraph(const Fit& fit, const PlacementOptions& options, Target target,
                                 Candidate* description) {
  Graph graph = fit.graph.Clone();
  if (target == Target::kFloat) return graph;
  const Placement placement = PlaceQuantizers(graph, options);
  if (TraitsOf(target).needs_fixed_ranges) RETURN_IF_ERROR(CheckFixedRanges(placement, fit.plan, target));
  RETURN_IF_ERROR(InsertFakeQuant(graph, placement, fit.plan).status());
  if (description != nullptr) Describe(graph, placement, *description);
  PassContext context;
  if (target == Target::kEightbit) RETURN_IF_ERROR(RunPasses({&kLowerEightbit, 1}, graph, context).status());
  if (target == Target::kClassic) RETURN_IF_ERROR(LowerAndListFloatOps(graph, description));
  if (description != nullptr) description->declined = std::move(context.declined);
  return graph;
}

absl::StatusOr<Candidate> BuildCandidate(const Fit& fit, const PlacementOptions& placement, Target target,
                                         const WriteOptions& write) {
  Candidate candidate;
  ASSIGN_OR_RETURN(Graph graph, BuildGraph(fit, placement, target, &candidate));
  PassContext context{.declined = std::move(candidate.declined)};
  ASSIGN_OR_RETURN(candidate.bytes, WriteTarget(graph, target, write, context));
  candidate.inputs = DescribeInputs(graph);
  candidate.outputs = DescribeOutputs(graph);
  candidate.declined = std::move(context.declined);
  for (const auto& [name, refinement] : RefinementNames()) {
    if (fit.applied.contains(refinement)) candidate.refinements.push_back(name);
  }
  return candidate;
}

absl::StatusOr<Graph> ReadBack(const Candidate& candidate) {
  ASSIGN_OR_RETURN(MetaGraph parsed, ParseMetaGraph(candidate.bytes));
  Graph graph = std::move(parsed.graph);
  if (IsImported(parsed.container)) {
    RETURN_IF_ERROR(LowerImported(graph));
    return graph;
  }
  std::vector<const Node*> inputs;
  for (const TensorReport& input : candidate.inputs) {
    ASSIGN_OR_RETURN(const Value value, graph.FindValue(input.name));
    inputs.push_back(value.node);
  }
  std::vector<Output> outputs;
  for (const TensorReport& output : candidate.outputs) {
    ASSIGN_OR_RETURN(const Value value, graph.FindValue(output.name));
    outputs.push_back({output.name, value});
  }
  graph.SetInputs(std::move(inputs));
  graph.SetOutputs(std::move(outputs));
  RETURN_IF_ERROR(VerifyGraph(graph));
  RETURN_IF_ERROR(InferTypes(graph));
  return graph;
}

}  // namespace quantize
