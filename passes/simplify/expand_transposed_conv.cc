// Conv2DBackpropInput(sizes, W, x)  =>  Slice(DepthToSpace(Conv2D(Pad(x), W')))
//
// Along an axis with stride s, the uncropped result is z[q * s + r] = sum over j of x[q - j] * W[j * s + r]. Each phase
// r is thus an ordinary convolution of stride 1 with the taps W[r], W[s + r], ... reversed. W' holds all phases as
// output channels, DepthToSpace interleaves them (Reshape and Transpose, for unequal strides), and Slice crops.
//
// The weights must be constant, which tells a layer from a gradient. Sizes may be unknown. A dilation is
// handed on to the convolution, and needs stride 1.

#include <algorithm>

#include "passes/simplify/builders.h"
#include "passes/simplify/passes.h"
#include "passes/simplify/queries.h"
#include "passes/simplify/weights.h"
#include "rewriter/ops/window.h"

namespace quantize::simplify {
namespace {

int64_t DivideUp(int64_t a, int64_t b) { return (a + b - 1) / b; }

struct AxisPlan {
  int64_t stride = 1;
  // Per phase.
  int64_t taps = 1;
  int64_t pad_before = 0;
  int64_t pad_after = 0;
  // The size of the convolution's result, and the part of it to keep once it is interleaved.
  Size positions = 0;
  Size begin = 0;
  Size size = 0;

  bool crops() const { return !begin.Is(0) || !positions.is_known() || !size.Is(positions.number * stride); }
};

AxisPlan PlanAxis(const Node& node, const Window& window, int axis, SizeBuilder& sizes) {
  const int64_t stored_width = node.input(1).shape().dim(axis);
  const int64_t width = (stored_width - 1) * window.dilations[axis] + 1;
  const int64_t stride = window.strides[axis];
  const Size count = sizes.Dim(node.input(2), axis + 1);
  AxisPlan plan{.stride = stride, .taps = DivideUp(stored_width, stride)};
  const int64_t reach = DivideUp(width, stride) - 1;
  plan.size = sizes.Element(node.input(0), node.input(0).shape().dim(0) == 2 ? axis : axis + 1);
  if (window.padding == Padding::kExplicit) plan.begin = window.explicit_padding[axis][0];
  if (window.padding == Padding::kSame) {
    const Size uncropped = sizes.Add(sizes.Mul(count, stride), width - stride);
    plan.begin = sizes.Div(sizes.Max(sizes.Sub(uncropped, plan.size), 0), 2);
  }

  // Positions that would be cropped whole are not computed. Without SAME, the result may extend past the last tap.
  int64_t skipped = 0;
  plan.pad_after = window.padding == Padding::kSame ? reach : DivideUp(width - 1, stride);
  if (count.is_known() && plan.size.is_known()) {
    skipped = std::min(plan.begin.number / stride, reach);
    plan.pad_after = std::max<int64_t>(DivideUp(plan.begin.number + plan.size.number, stride) - count.number, 0);
  }
  plan.pad_before = reach - skipped;
  plan.positions = sizes.Add(count, plan.pad_after - skipped);
  plan.begin = sizes.Sub(plan.begin, skipped * stride);
  return plan;
}

// [height, width, out, in]  =>  [taps, taps, in, phases * out]
Value AddPhaseFilter(Patch& patch, Value filter, const AxisPlan& rows, const AxisPlan& columns) {
  const Dims dims = filter.shape().dims();
  filter = AddPad(patch, DType::kFloat, filter,
                  {0, rows.taps * rows.stride - dims[0], 0, columns.taps * columns.stride - dims[1], 0, 0, 0, 0});
  filter =
      patch.Reshape(DType::kFloat, filter, {rows.taps, rows.stride, columns.taps, columns.stride, dims[2], dims[3]});
  filter = patch.Float("ReverseV2", {filter, patch.Indices("axes", {0, 2})}, {{"Tidx", DType::kInt32}});
  filter = AddTranspose(patch, DType::kFloat, filter, {0, 2, 5, 1, 3, 4});
  return patch.Reshape(DType::kFloat, filter,
                       {rows.taps, columns.taps, dims[3], rows.stride * columns.stride * dims[2]});
}

Value Interleave(Patch& patch, SizeBuilder& sizes, const Node& node, Value phases, const AxisPlan& rows,
                 const AxisPlan& columns) {
  if (rows.stride == columns.stride) {
    return rows.stride == 1 ? phases : patch.Float("DepthToSpace", {phases}, {{"block_size", rows.stride}});
  }
  const int64_t channels = node.input(1).shape().dim(2);
  const Size batch = sizes.Dim(node.input(2), 0);
  if (rows.stride > 1 && !columns.positions.Is(1)) {
    phases = sizes.Reshape(DType::kFloat, phases,
                           {batch, rows.positions, columns.positions, rows.stride, columns.stride * channels});
    phases = AddTranspose(patch, DType::kFloat, phases, {0, 1, 3, 2, 4});
  }
  return sizes.Reshape(
      DType::kFloat, phases,
      {batch, sizes.Mul(rows.positions, rows.stride), sizes.Mul(columns.positions, columns.stride), channels});
}

Outcome ExpandTransposition(const Node& node, Patch& patch) {
  if (!node.Is("Conv2DBackpropInput") || node.output().dtype() != DType::kFloat) return Outcome::NoMatch();
  const absl::StatusOr<Window> window = Window::Parse(node);
  const Shape& filter = node.input(1).shape();
  if (!window.ok() || !IsChannelsLast(node)) return Outcome::NoMatch();
  if (!IsConstantWeights(node.input(1)) || filter.num_elements() <= 0) {
    return Outcome::Decline("the weights are not constant");
  }
  const bool is_dilated = window->dilations != Window().dilations;
  if ((is_dilated && window->strides != Window().strides) || !Compatible(node.output().shape().dim(3), filter.dim(2))) {
    return Outcome::Decline("it is grouped, or both dilated and strided");
  }

  SizeBuilder sizes(patch);
  const AxisPlan rows = PlanAxis(node, *window, 0, sizes);
  const AxisPlan columns = PlanAxis(node, *window, 1, sizes);
  const Value padded = AddPad(patch, DType::kFloat, node.input(2),
                              {0, 0, rows.pad_before, rows.pad_after, columns.pad_before, columns.pad_after, 0, 0});
  const Value phases = patch.Float("Conv2D", {padded, AddPhaseFilter(patch, node.input(1), rows, columns)},
                                   {{"strides", Ints(4, 1)},
                                    {"dilations", Ints{1, window->dilations[0], window->dilations[1], 1}},
                                    {"padding", std::string("VALID")}});
  const Value result = Interleave(patch, sizes, node, phases, rows, columns);
  if (!rows.crops() && !columns.crops()) return ReplaceWith(patch, node, result);
  const Value begin = sizes.Vector("begin", {0, rows.begin, columns.begin, 0});
  const Value size = sizes.Vector("size", {-1, rows.size, columns.size, filter.dim(2)});
  return ReplaceWith(patch, node, AddSlice(patch, DType::kFloat, result, begin, size));
}

}  // namespace

absl::StatusOr<bool> ExpandTransposedConv(Graph& graph, PassContext& context) {
  return ApplyRule(graph, context, ExpandTransposition);
}

}  // namespace quantize::simplify
