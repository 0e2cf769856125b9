// TensorFlow's plain CPU kernels take neither NCHW nor groups (see to_nhwc and expand_grouped_conv), and:
//
// Depthwise with dilations                    =>  BatchToSpaceND(Depthwise(SpaceToBatchND(x))) with VALID
// Depthwise with unequal or dilated strides   =>  StridedSlice(Depthwise(x) with stride 1)
// Depthwise or MaxPool with EXPLICIT padding  =>  the same on Pad(x) or PadV2(x, lowest) with VALID
//
// Amounts that depend on an unknown size are computed in the graph.

#include <limits>

#include "passes/portable/passes.h"
#include "passes/simplify/builders.h"
#include "passes/simplify/passes.h"
#include "passes/simplify/queries.h"
#include "rewriter/ops/window.h"

namespace quantize::portable {
namespace {

using simplify::Size;
using simplify::SizeBuilder;

class DepthwiseSpeller {
 public:
  DepthwiseSpeller(const Node& node, const Window& window, Patch& patch)
      : node_(node), window_(window), patch_(patch), sizes_(patch) {}

  bool is_dilated() const { return window_.dilations != Window().dilations; }
  bool subsamples_after() const {
    return window_.strides[0] != window_.strides[1] || (is_dilated() && window_.strides[0] != 1);
  }

  Value Stage() {
    const Value dense = is_dilated() ? Dilated() : Undilated();
    return subsamples_after() ? Subsampled(dense) : dense;
  }

 private:
  DType dtype() const { return node_.output().dtype(); }
  int64_t Span(int axis) const { return (node_.input(1).shape().dim(axis) - 1) * window_.dilations[axis] + 1; }

  // Before and after, at stride 1.
  std::array<int64_t, 2> DensePadding(int axis) const {
    if (window_.padding == Padding::kSame) return {(Span(axis) - 1) / 2, Span(axis) / 2};
    return window_.explicit_padding[axis];
  }

  Value Convolve(Value x, bool same) {
    Attrs attrs = {{"padding", std::string(same ? "SAME" : "VALID")}, {"dilations", Ints(4, 1)}};
    if (window_.padding == Padding::kExplicit) attrs["explicit_paddings"] = Ints();
    if (subsamples_after()) attrs["strides"] = Ints(4, 1);
    return simplify::CloneOnto(patch_, node_, x, attrs);
  }

  Value Undilated() {
    Value x = node_.input(0);
    if (window_.padding == Padding::kExplicit)
      x = simplify::AddPad(patch_, dtype(), x, node_.attr<Ints>("explicit_paddings"));
    return Convolve(x, window_.padding == Padding::kSame);
  }

  Value Dilated() {
    std::vector<Size> paddings;
    std::vector<Size> crops;
    for (int axis = 0; axis < 2; ++axis) {
      const auto [before, after] = DensePadding(axis);
      const Size to_whole_blocks =
          sizes_.Mod(sizes_.Sub(-before - after, sizes_.Dim(node_.input(0), axis + 1)), window_.dilations[axis]);
      paddings.insert(paddings.end(), {before, sizes_.Add(to_whole_blocks, after)});
      crops.insert(crops.end(), {0, to_whole_blocks});
    }
    const Value block = patch_.Indices("block", {window_.dilations[0], window_.dilations[1]});
    const Value batch =
        patch_.Typed(dtype(), "SpaceToBatchND", {node_.input(0), block, sizes_.Pairs("paddings", paddings)});
    return patch_.Typed(dtype(), "BatchToSpaceND", {Convolve(batch, false), block, sizes_.Pairs("crops", crops)});
  }

  // SAME pads less at a larger stride, so its first window is not always the first one of stride 1.
  Size FirstWindow(int axis) {
    if (window_.padding != Padding::kSame) return 0;
    const Size after_last_start =
        sizes_.Mod(sizes_.Sub(sizes_.Dim(node_.input(0), axis + 1), 1), window_.strides[axis]);
    const Size padding = sizes_.Max(sizes_.Sub(Span(axis) - 1, after_last_start), 0);
    return sizes_.Sub(DensePadding(axis)[0], sizes_.Div(padding, 2));
  }

  Value Subsampled(Value dense) {
    const Value begin = sizes_.Vector("begin", {0, FirstWindow(0), FirstWindow(1), 0});
    const Value end = patch_.Indices("end", Ints(4, 0));
    const Value strides = patch_.Indices("strides", {1, window_.strides[0], window_.strides[1], 1});
    return patch_.Typed(dtype(), "StridedSlice", {dense, begin, end, strides},
                        {{"Index", DType::kInt32}, {"end_mask", int64_t{0b1111}}});
  }

  const Node& node_;
  const Window& window_;
  Patch& patch_;
  SizeBuilder sizes_;
};

Value PadThenPool(const Node& pool, Patch& patch) {
  const Value amounts = simplify::AddPaddings(patch, pool.attr<Ints>("explicit_paddings"));
  const Value lowest = patch.Scalar("lowest", std::numeric_limits<float>::lowest());
  return simplify::CloneOnto(patch, pool, patch.Float("PadV2", {pool.input(0), amounts, lowest}),
                             {{"padding", std::string("VALID")}, {"explicit_paddings", Ints()}});
}

Outcome Respell(const Node& node, Patch& patch) {
  if (!node.IsAnyOf({"DepthwiseConv2dNative", "MaxPool"})) return Outcome::NoMatch();
  const absl::StatusOr<Window> window = Window::Parse(node);
  if (!window.ok()) return Outcome::NoMatch();
  const bool is_explicit = window->padding == Padding::kExplicit;
  if (node.Is("MaxPool")) {
    if (!is_explicit || node.output().dtype() != DType::kFloat) return Outcome::NoMatch();
    return simplify::ReplaceWith(patch, node, PadThenPool(node, patch));
  }
  DepthwiseSpeller speller(node, *window, patch);
  if (!is_explicit && !speller.is_dilated() && !speller.subsamples_after()) return Outcome::NoMatch();
  if (!node.input(1).shape().is_static()) return Outcome::Decline("the size of its filter is unknown");
  return simplify::ReplaceWith(patch, node, speller.Stage());
}

}  // namespace

absl::StatusOr<bool> PortableWindows(Graph& graph, PassContext& context) {
  ASSIGN_OR_RETURN(const bool transposed, simplify::ToNhwc(graph, context));
  ASSIGN_OR_RETURN(const bool ungrouped, simplify::ExpandGroupedConv(graph, context));
  ASSIGN_OR_RETURN(const bool respelled, ApplyRule(graph, context, Respell));
  return transposed || ungrouped || respelled;
}

}  // namespace quantize::portable
