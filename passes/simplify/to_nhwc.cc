// Op(x) in NCHW  =>  Transpose(Op(Transpose(x)) in NHWC)
//
// for convolutions, pools, BiasAdd, BatchNorm and the moves between depth and space. Every attribute that lists the
// axes is reordered. sink_transposes then cancels the transposes between layers.

#include <numeric>

#include "passes/simplify/builders.h"
#include "passes/simplify/passes.h"
#include "passes/simplify/queries.h"

namespace quantize::simplify {
namespace {

Attrs ChannelsLastAttrs(const Node& node, const Ints& order) {
  Attrs attrs = {{"data_format", std::string("NHWC")}};
  for (const char* name : {"strides", "dilations", "ksize", "explicit_paddings"}) {
    const Ints values = node.attr<Ints>(name);
    if (!values.empty()) attrs[name] = Permuted(values, order, static_cast<int>(values.size() / order.size()));
  }
  return attrs;
}

Value ChannelsLastSizes(Patch& patch, Value sizes, const Ints& order) {
  // Two sizes are height and width.
  if (sizes.shape().dim(0) == 2) return sizes;
  SizeBuilder builder(patch);
  std::vector<Size> reordered;
  for (const int64_t axis : order) reordered.push_back(builder.Element(sizes, static_cast<int>(axis)));
  return builder.Vector("sizes", reordered);
}

Outcome Convert(const Node& node, Patch& patch) {
  if (node.attr<std::string>("data_format") != "NCHW") return Outcome::NoMatch();
  if (!IsBatchNorm(node) && !node.IsAnyOf({"Conv2D", "DepthwiseConv2dNative", "Conv2DBackpropInput", "MaxPool",
                                           "AvgPool", "BiasAdd", "DepthToSpace", "SpaceToDepth"})) {
    return Outcome::Decline("its op has no known NHWC form");
  }
  const int data = node.Is("Conv2DBackpropInput") ? 2 : 0;
  const int rank = node.Is("BiasAdd") ? node.input(0).shape().rank() : 4;
  if (rank < 2) return Outcome::Decline("the rank of its input is unknown");

  Ints order(rank);
  std::iota(order.begin() + 1, order.end(), 2);
  order.back() = 1;
  const DType dtype = node.output().dtype();
  std::vector<Value> inputs = node.inputs();
  inputs[data] = AddTranspose(patch, dtype, inputs[data], order);
  if (data != 0) inputs[0] = ChannelsLastSizes(patch, inputs[0], order);
  const Value converted = patch.CloneWithInputs(node, std::move(inputs), ChannelsLastAttrs(node, order));
  for (const int port : UsedPorts(node)) {
    if (port > 0) patch.Replace(node.output(port), converted.node->output(port));
  }
  return ReplaceWith(patch, node, AddTranspose(patch, dtype, converted, Inverse(order)));
}

}  // namespace

absl::StatusOr<bool> ToNhwc(Graph& graph, PassContext& context) { return ApplyRule(graph, context, Convert); }

}  // namespace quantize::simplify
