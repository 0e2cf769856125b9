// Conv2D(x, W) with one input channel per group  =>  DepthwiseConv2dNative(x, Reshape(W))
// Conv2D(x, W) with larger groups                =>  ConcatV2(Conv2D(Split(x):g, Slice(W)) for each group g)
//
// A Conv2D is grouped if its input has a multiple of the filter's input channels. TensorFlow 1.14 cannot run one on a
// CPU.

#include "passes/simplify/builders.h"
#include "passes/simplify/passes.h"
#include "passes/simplify/queries.h"

namespace quantize::simplify {
namespace {

Value AddDepthwise(Patch& patch, const Node& conv, int64_t groups) {
  const Shape& filter = conv.input(1).shape();
  Attrs attrs = conv.attrs();
  std::erase_if(attrs, [](const auto& entry) { return entry.first == "use_cudnn_on_gpu" || entry.first[0] == '_'; });
  const Dims dims = {filter.dim(0), filter.dim(1), groups, filter.dim(3) / groups};
  return patch.Add("DepthwiseConv2dNative", {conv.input(0), patch.Reshape(DType::kFloat, conv.input(1), dims)}, attrs);
}

Value AddGroups(Patch& patch, const Node& conv, int64_t groups) {
  const int64_t channels = conv.input(1).shape().dim(3) / groups;
  const Node& split = *patch.Float("Split", {AddAxis(patch, 3), conv.input(0)}, {{"num_split", groups}}).node;
  const Value size = patch.Indices("size", {-1, -1, -1, channels});
  std::vector<Value> parts;
  for (int group = 0; group < groups; ++group) {
    const Value begin = patch.Indices("begin", {0, 0, 0, group * channels});
    const Value filter = AddSlice(patch, DType::kFloat, conv.input(1), begin, size);
    parts.push_back(patch.CloneWithInputs(conv, {split.output(group), filter}));
  }
  return AddConcat(patch, DType::kFloat, std::move(parts), 3);
}

Outcome ExpandGroups(const Node& conv, Patch& patch) {
  if (!conv.Is("Conv2D") || !IsLayer(conv) || !IsChannelsLast(conv)) return Outcome::NoMatch();
  const Shape& filter = conv.input(1).shape();
  const int64_t groups = filter.num_elements() > 0 ? conv.input(0).shape().dim(3) / filter.dim(2) : 0;
  if (groups <= 1 || filter.dim(3) % groups != 0) return Outcome::NoMatch();
  return ReplaceWith(patch, conv,
                     filter.dim(2) == 1 ? AddDepthwise(patch, conv, groups) : AddGroups(patch, conv, groups));
}

}  // namespace

absl::StatusOr<bool> ExpandGroupedConv(Graph& graph, PassContext& context) {
  return ApplyRule(graph, context, ExpandGroups);
}

}  // namespace quantize::simplify
