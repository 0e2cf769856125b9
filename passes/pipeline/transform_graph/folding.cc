// Transforms that rewrite float computations, most of them with our own passes.

#include <algorithm>
#include <set>

#include "passes/pipeline/transform_graph/transforms.h"
#include "passes/simplify/builders.h"
#include "rewriter/ops/ops.h"

namespace quantize::transform_graph {
namespace {

// Makes the node an op that no pass knows, and that states only its types.
void Disguise(Graph& graph, const Node& node) {
  std::vector<DType> dtypes;
  std::vector<Shape> shapes;
  for (const TensorType& type : node.output_types()) {
    dtypes.push_back(type.dtype);
    shapes.push_back(type.shape);
  }
  graph.SetOp(node, "Held");
  graph.SetAttr(node, "Tout", std::move(dtypes));
  graph.SetAttr(node, "_output_shapes", std::move(shapes));
}

void Restore(Graph& graph, const Node& node, const NodeInfo& original) {
  graph.SetOp(node, original.op);
  graph.EraseAttr(node, "Tout");
  graph.EraseAttr(node, "_output_shapes");
  for (const auto& [name, value] : original.attrs) graph.SetAttr(node, name, value);
}

// Besides what is named, whatever nothing reads is an output, so that no part of the graph gets lost.
void DeclareInterface(Job& job, const std::vector<const Node*>& held) {
  std::vector<Output> outputs;
  for (const std::string& name : job.options.outputs) {
    const auto [node_name, port] = SplitValueName(name);
    if (const Node* node = job.graph.Find(node_name)) outputs.push_back({name, node->output(port)});
  }
  job.graph.SetOutputs(outputs);
  std::vector<const Node*> inputs = held;
  for (const Node* node : job.graph.nodes()) {
    if (node->Is("Placeholder")) {
      inputs.push_back(node);
    } else if (node->uses().empty() && node->control_outputs().empty() && !node->is_graph_output()) {
      outputs.push_back({node->name(), node->output()});
    }
  }
  job.graph.SetInputs(std::move(inputs));
  job.graph.SetOutputs(std::move(outputs));
}

bool IsDilated(const Node& node) {
  const Ints dilations = node.attr<Ints>("dilations");
  return node.IsAnyOf({"Conv2D", "DepthwiseConv2dNative"}) && dilations.size() == 4 && dilations != Ints(4, 1);
}

// Spreads a filter's taps apart, with zeros between them.
Outcome UpsampleFilter(const Node& conv, Patch& patch) {
  const Tensor* filter = conv.input(1).constant();
  if (filter == nullptr) return Outcome::Decline("its filter is no constant, so it has the attribute `dilations` now");
  const Ints dilations = conv.attr<Ints>("dilations");
  const int first_axis = conv.attr<std::string>("data_format") == "NCHW" ? 2 : 1;
  Dims dims = filter->dims();
  for (const int axis : {0, 1}) dims[axis] = (dims[axis] - 1) * dilations[first_axis + axis] + 1;
  constexpr int64_t kMostElements = int64_t{1} << 28;
  if (filter->size() == 0 || NumElements(dims) < 0 || NumElements(dims) > kMostElements) {
    return Outcome::Decline("its filter would be too large, so it has the attribute `dilations` now");
  }
  Tensor spread(filter->dtype(), dims);
  const int64_t taps = filter->dim(0) * filter->dim(1);
  const size_t tap_bytes = filter->byte_size() / taps;
  for (int64_t tap = 0; tap < taps; ++tap) {
    const int64_t row = tap / filter->dim(1) * dilations[first_axis];
    const int64_t column = tap % filter->dim(1) * dilations[first_axis + 1];
    filter->bytes().copy(spread.mutable_data<char>() + (row * dims[1] + column) * tap_bytes, tap_bytes,
                         tap * tap_bytes);
  }
  const Value flat =
      patch.CloneWithInputs(conv, {conv.input(0), patch.Const("filter", spread)}, {{"dilations", Ints(4, 1)}});
  return simplify::ReplaceWith(patch, conv, flat);
}

// The node that computes `value`, if it is an `op` that nothing else needs.
const Node* FusibleSource(Value value, absl::string_view op) {
  return value && value.node->Is(op) && value.node->HasSingleUse() ? value.node : nullptr;
}

Outcome FuseIntoConv(const Node& conv, Patch& patch, bool resizes, bool pads) {
  if (!conv.Is("Conv2D")) return Outcome::NoMatch();
  const Node* pad = pads ? FusibleSource(conv.input(0), "MirrorPad") : nullptr;
  const Node* resize = resizes ? FusibleSource((pad != nullptr ? *pad : conv).input(0), "ResizeBilinear") : nullptr;
  if ((pads && pad == nullptr) || (resizes && resize == nullptr)) return Outcome::NoMatch();
  const Value x = (resizes ? resize : pad)->input(0);
  if (IsDilated(conv) || conv.attr<std::string>("data_format") == "NCHW" ||
      conv.attr<std::string>("padding") == "EXPLICIT" || conv.input(1).shape().dim(2) != x.shape().dim(3)) {
    return Outcome::Decline("the fused op takes only a plain NHWC convolution with known channels");
  }
  if (resizes && (resize->attr<bool>("half_pixel_centers") || x.dtype() != conv.output().dtype())) {
    return Outcome::Decline("the fused op has no half-pixel centres, and converts no type");
  }
  if (x.shape().dim(0) != 1) {
    return Outcome::Decline(
        "the batch size is not fixed at 1, and TensorFlow's fused op gets all but the first image wrong");
  }
  if (pads && pad->input(1).dtype() != DType::kInt32) return Outcome::Decline("the fused op takes int32 paddings");
  Attrs attrs = {{"mode", pads ? pad->attr<std::string>("mode") : "REFLECT"},
                 {"padding", conv.attr<std::string>("padding")},
                 {"strides", conv.attr<Ints>("strides")},
                 {"_output_shapes", std::vector{conv.output().shape()}}};
  std::vector<Value> inputs = {x, pads ? pad->input(1) : simplify::AddPaddings(patch, Ints(8, 0)), conv.input(1)};
  if (resizes) {
    inputs.insert(inputs.begin() + 1, resize->input(1));
    attrs["resize_align_corners"] = resize->attr<bool>("align_corners");
  }
  const Value fused =
      patch.Typed(conv.output().dtype(), resizes ? "FusedResizeAndPadConv2D" : "FusedPadConv2D", inputs, attrs);
  return simplify::ReplaceWith(patch, conv, fused);
}

// Types and interface are those that RunOwnPasses has left.
absl::Status ApplyOwnRule(Job& job, Rule rule) {
  PassContext context{.current_pass = job.call.name};
  RETURN_IF_ERROR(ApplyRule(job.graph, context, rule).status());
  job.report.declined.append_range(context.declined);
  return RunOwnPasses(job, {});
}

}  // namespace

absl::Status RunOwnPasses(Job& job, const Pipeline& pipeline, std::vector<const Node*> held) {
  for (const Node* input : job.Named(job.options.inputs)) {
    if (!input->Is("Placeholder")) held.push_back(input);
  }
  DeclareInterface(job, held);
  RETURN_IF_ERROR(InferTypes(job.graph));
  std::vector<NodeInfo> originals;
  for (const Node* node : held) originals.push_back(node->info());
  for (const Node* node : held) Disguise(job.graph, *node);

  // Our passes let a loop read a constant from outside, and leave out attributes that the inputs imply.
  Pipeline steps = pipeline;
  steps.insert(steps.end(), {"enter_constants", "complete_attributes"});
  PassContext context;
  RETURN_IF_ERROR(RunPipeline(steps, job.graph, context));
  job.report.declined.append_range(context.declined);
  for (const NodeInfo& original : originals) {
    if (const Node* node = job.graph.Find(original.name)) Restore(job.graph, *node, original);
  }
  return absl::OkStatus();
}

absl::Status FoldConstants(Job& job) {
  ASSIGN_OR_RETURN(const bool clear_output_shapes, job.call.Flag("clear_output_shapes", true));
  ASSIGN_OR_RETURN(const int64_t most_bytes, job.call.Integer("max_constant_size_in_bytes", INT64_MAX));
  for (const Node* input : job.Named(job.options.inputs)) {
    if (input->Is("PlaceholderWithDefault")) job.graph.Redefine(*input, "Placeholder", input->attrs());
  }
  RETURN_IF_ERROR(PruneToOutputs(job));
  for (const Node* node : job.graph.nodes()) {
    if (clear_output_shapes) job.graph.EraseAttr(*node, "_output_shapes");
  }
  for (const std::string& name : job.call.All("exclude_node"))
    NoteIfUnknown(job.graph, job.call.name, name, job.report);
  RETURN_IF_ERROR(InferTypes(job.graph));
  std::vector<const Node*> held = job.Named(job.call.All("exclude_node"));
  const std::vector<std::string> excluded_ops = job.call.All("exclude_op");
  for (const Node* node : job.graph.nodes()) {
    const auto element_bytes = static_cast<int64_t>(std::max<size_t>(SizeOf(node->output().dtype()), 1));
    const bool is_large = !node->Is("Const") && node->output().shape().num_elements() > most_bytes / element_bytes;
    if (is_large || std::count(excluded_ops.begin(), excluded_ops.end(), node->op()) > 0) held.push_back(node);
  }
  std::erase_if(held, [](const Node* node) { return TraitsOf(*node).control_flow || node->Is("Placeholder"); });
  RETURN_IF_ERROR(RunOwnPasses(job, {"fold_constants"}, std::move(held)));
  job.graph.SetInputs({});
  return PruneToOutputs(job);
}

absl::Status FlattenAtrousConv(Job& job) {
  std::set<std::string> already_dilated;
  for (const Node* node : job.graph.nodes()) {
    if (IsDilated(*node)) already_dilated.insert(node->name());
  }
  RETURN_IF_ERROR(RunOwnPasses(job, {"canonical_dilation", "canonical_padding"}));
  return ApplyOwnRule(job, [&](const Node& node, Patch& patch) {
    return IsDilated(node) && !already_dilated.contains(node.name()) ? UpsampleFilter(node, patch) : Outcome::NoMatch();
  });
}

absl::Status FuseConvolutions(Job& job, bool resizes, bool pads) {
  RETURN_IF_ERROR(RunOwnPasses(job, {}));
  // An input must stay where it can be fed.
  std::vector<Output> outputs = job.graph.outputs();
  for (const Node* input : job.graph.inputs()) outputs.push_back({input->name(), input->output()});
  job.graph.SetOutputs(std::move(outputs));
  return ApplyOwnRule(job, [&](const Node& node, Patch& patch) { return FuseIntoConv(node, patch, resizes, pads); });
}

}  // namespace quantize::transform_graph
