// Transforms that round weights and computations.

#include <algorithm>
#include <cmath>
#include <map>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "passes/pipeline/transform_graph/transforms.h"
#include "rewriter/formats/files.h"
#include "rewriter/ops/codes.h"

namespace quantize::transform_graph {
namespace {

using Bounds = ops::Range;

struct FloatConstant {
  const Node* node;
  Tensor values;
  Bounds bounds;
};

std::vector<FloatConstant> FindFloatConstants(Job& job, int64_t least_size) {
  std::vector<FloatConstant> constants;
  for (const Node* node : job.graph.nodes()) {
    const Tensor* tensor = node->output().constant();
    if (tensor == nullptr || tensor->dtype() != DType::kFloat || tensor->size() < std::max<int64_t>(least_size, 1))
      continue;
    const std::span<const float> values = tensor->floats();
    const auto [low, high] = std::minmax_element(values.begin(), values.end());
    if (std::isfinite(*high - *low) &&
        std::none_of(values.begin(), values.end(), [](float x) { return std::isnan(x); })) {
      constants.push_back({node, *tensor, {*low, *high}});
    } else {
      job.Decline(*node, "not all of its values are finite");
    }
  }
  return constants;
}

// In the loop or branch that `anchors` lie in.
Value AddAnchoredConst(Graph& graph, const std::string& name, Tensor value, const std::vector<const Node*>& anchors) {
  const Node& node = graph.AddConst(name, std::move(value));
  for (const Node* anchor : anchors) graph.AddControlEdge(*anchor, node);
  return node.output();
}

Attrs DequantizeAttrs() { return {{"T", DType::kQuint8}, {"mode", std::string("MIN_FIRST")}}; }

// The arguments `prefix`_min and `prefix`_max, of which none or both must be given.
absl::StatusOr<std::optional<Bounds>> BoundsArgument(const TransformCall& call, const std::string& prefix) {
  if (!call.Has(prefix + "_min") && !call.Has(prefix + "_max")) return std::nullopt;
  ASSIGN_OR_RETURN(const float low, call.Real(prefix + "_min"));
  ASSIGN_OR_RETURN(const float high, call.Real(prefix + "_max"));
  if (low >= high) return InvalidArgument("%s_min must be less than %s_max", prefix, prefix);
  return Bounds{low, high};
}

std::vector<const Node*> FloatPlaceholders(const Graph& graph) {
  std::vector<const Node*> nodes = graph.nodes();
  std::erase_if(
      nodes, [](const Node* node) { return !node->Is("Placeholder") || node->attr<DType>("dtype") != DType::kFloat; });
  return nodes;
}

// Puts Op(node, min, max) between a node and its readers.
void InsertRangedOp(Graph& graph, const Node& node, NodeInfo op, Bounds bounds) {
  const Value low = graph.AddConst(node.name() + "_eightbit/min", Tensor::Scalar(bounds.low)).output();
  const Value high = graph.AddConst(node.name() + "_eightbit/max", Tensor::Scalar(bounds.high)).output();
  const Node& inserted = graph.Add(std::move(op));
  graph.ReplaceUses(node.output(), inserted.output());
  graph.SetInputs(inserted, {node.output(), low, high});
}

void FreezeRange(Graph& graph, const Node& range, Bounds bounds) {
  Patch patch(range);
  patch.Replace(range.output(0), patch.Scalar("frozen_min", bounds.low));
  patch.Replace(range.output(1), patch.Scalar("frozen_max", bounds.high));
  const std::string name = range.name();  // NOLINT(performance-unnecessary-copy-initialization): the node goes.
  const std::vector<const Node*> added = std::move(patch).ApplyTo(graph);
  // The patch has given the first constant the name of the node.
  if (!added.empty() && added[0]->name() == name) graph.Rename(*added[0], graph.UniqueName(name + "/frozen_min"));
}

struct LoggedBounds {
  std::vector<float> lows;
  std::vector<float> highs;
};

// From lines that hold ";NODE__print__;__requant_min_max:[MIN][MAX]".
std::map<std::string, LoggedBounds> ParseRangeLog(absl::string_view log) {
  std::map<std::string, LoggedBounds> logged;
  for (const absl::string_view line : absl::StrSplit(log, '\n')) {
    const std::pair<absl::string_view, absl::string_view> parts = absl::StrSplit(line, "__print__;__requant_min_max:[");
    const std::vector<absl::string_view> numbers = absl::StrSplit(parts.second, absl::ByAnyChar("[]"));
    float low = 0;
    float high = 0;
    if (numbers.size() != 4 || !absl::SimpleAtof(numbers[0], &low) || !absl::SimpleAtof(numbers[2], &high) ||
        !std::isfinite(high - low)) {
      continue;
    }
    LoggedBounds& bounds = logged[std::string(parts.first.substr(parts.first.rfind(';') + 1))];
    bounds.lows.push_back(low);
    bounds.highs.push_back(high);
  }
  return logged;
}

float Quantile(std::vector<float> values, float share) {
  std::sort(values.begin(), values.end());
  const auto count = static_cast<float>(values.size());
  return values[static_cast<size_t>(std::clamp(std::round(count * share), 0.0f, count - 1))];
}

}  // namespace

absl::Status QuantizeWeights(Job& job) {
  ASSIGN_OR_RETURN(const int64_t minimum_size, job.call.Integer("minimum_size", 1024));
  for (const FloatConstant& constant : FindFloatConstants(job, minimum_size)) {
    Bounds bounds{std::min(constant.bounds.low, 0.0f), std::max(constant.bounds.high, 0.0f)};
    if (!std::isfinite(255 / (bounds.high - bounds.low))) bounds = {0, 1};
    const Node& node = *constant.node;
    const auto add = [&](const char* suffix, Tensor value) {
      return AddAnchoredConst(job.graph, node.name() + suffix, std::move(value), node.control_inputs());
    };
    std::vector<Value> inputs = {
        add("_quantized_const", ops::QuantizeMinFirst(constant.values, bounds, DType::kQuint8)),
        add("_quantized_min", Tensor::Scalar(bounds.low)), add("_quantized_max", Tensor::Scalar(bounds.high))};
    job.graph.Redefine(node, "Dequantize", DequantizeAttrs(), std::move(inputs));
  }
  return absl::OkStatus();
}

absl::Status RoundWeights(Job& job) {
  constexpr int64_t kLeastSize = 16;
  ASSIGN_OR_RETURN(const int64_t num_steps, job.call.Integer("num_steps", 256));
  if (num_steps < 1) return InvalidArgument("num_steps must be positive");
  for (const FloatConstant& constant : FindFloatConstants(job, kLeastSize)) {
    const float low = constant.bounds.low;
    // As in TensorFlow, the steps reach up to zero at least, and each value moves to the middle of its step.
    const float step = (std::max(constant.bounds.high, 0.0f) - low) / static_cast<float>(num_steps);
    if (low == constant.bounds.high || step == 0) continue;
    Tensor rounded = constant.values.Clone();
    for (float& value : rounded.mutable_floats()) value = low + step * (std::floor((value - low) / step) + 0.5f);
    job.graph.SetAttr(*constant.node, "value", std::move(rounded));
  }
  return absl::OkStatus();
}

absl::Status QuantizeNodes(Job& job) {
  ASSIGN_OR_RETURN(const std::optional<Bounds> input, BoundsArgument(job.call, "input"));
  ASSIGN_OR_RETURN(const std::optional<Bounds> fallback, BoundsArgument(job.call, "fallback"));
  // With this the first layers take the codes on the grid on which they arrive.
  if (input && input->low <= 0 && input->high >= 0) {
    for (const Node* node : FloatPlaceholders(job.graph)) {
      InsertRangedOp(job.graph, *node, {node->name() + "_eightbit/grid", "FakeQuantWithMinMaxVars"}, *input);
    }
  }
  RETURN_IF_ERROR(RunOwnPasses(job, {"simplify", "lower_classic", "replace_new_ops", "portable_windows"}));
  for (const Node* node : job.graph.nodes()) {
    if (fallback && node->Is("RequantizationRange")) FreezeRange(job.graph, *node, *fallback);
  }
  for (const Node* node : input ? FloatPlaceholders(job.graph) : std::vector<const Node*>()) {
    job.graph.SetAttr(*node, "dtype", DType::kQuint8);
    InsertRangedOp(job.graph, *node, {node->name() + "_eightbit/dequantize", "Dequantize", DequantizeAttrs()}, *input);
  }
  return RunOwnPasses(job, {});
}

absl::Status FreezeRequantizationRanges(Job& job) {
  ASSIGN_OR_RETURN(const std::string path, job.call.Text("min_max_log_file"));
  ASSIGN_OR_RETURN(const float min_percentile, job.call.Real("min_percentile", 5));
  ASSIGN_OR_RETURN(const float max_percentile, job.call.Real("max_percentile", 5));
  ASSIGN_OR_RETURN(const std::string log, ReadFile(path));
  const std::map<std::string, LoggedBounds> logged = ParseRangeLog(log);
  if (logged.empty()) {
    return InvalidArgument(
        "%s holds no ranges; log them with insert_logging(op=RequantizationRange, show_name=true, "
        "message=\"__requant_min_max:\")",
        path);
  }
  RETURN_IF_ERROR(RunOwnPasses(job, {}));
  for (const auto& [name, bounds] : logged) {
    ASSIGN_OR_RETURN(const Value range, At(path, job.graph.FindValue(name)));
    if (!range.node->Is("RequantizationRange")) {
      return InvalidArgument("%s: %s is no RequantizationRange; log the graph that is to be frozen", path,
                             range.node->label());
    }
    FreezeRange(job.graph, *range.node,
                {Quantile(bounds.lows, min_percentile / 100), Quantile(bounds.highs, 1 - max_percentile / 100)});
  }
  return RunOwnPasses(job, {});
}

}  // namespace quantize::transform_graph
