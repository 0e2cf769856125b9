// Conv(x) with EXPLICIT padding  =>  Conv(Pad(x)) with VALID
// Conv(Pad(x)) with VALID        =>  Conv(x) with SAME
//
// for plain and depthwise NHWC convolutions. The second needs SAME to place the same windows, which for a stride above
// 1 depends on the size of x, so that size must be known.

#include "passes/simplify/builders.h"
#include "passes/simplify/passes.h"
#include "passes/simplify/queries.h"
#include "rewriter/ops/window.h"

namespace quantize::simplify {
namespace {

// `amounts` are those of a Pad node on x.
bool AmountsToSame(const Node& conv, Window window, Value x, const Ints& amounts) {
  if (amounts.size() != 8 || !AllEqual(Ints{amounts[0], amounts[1], amounts[6], amounts[7]}, 0)) return false;
  for (int axis = 0; axis < 2; ++axis) {
    const int64_t taps = conv.input(1).shape().dim(axis);
    const int64_t before = amounts[2 * axis + 2];
    const int64_t after = amounts[2 * axis + 3];
    // With stride 1, any size that the window fits into stands for all.
    const int64_t size = window.strides[axis] == 1 ? taps * window.dilations[axis] : x.shape().dim(axis + 1);
    if (taps <= 0 || size <= 0) return false;
    window.padding = Padding::kValid;
    const int64_t output_size = window.Place(axis, size + before + after, taps).output_size;
    window.padding = Padding::kSame;
    const AxisPlacement same = window.Place(axis, size, taps);
    if (same.pad_before != before || same.output_size != output_size) return false;
  }
  return true;
}

Outcome RespellPadding(const Node& conv, Patch& patch) {
  if (!IsLayer(conv) || conv.Is("MatMul") || !IsChannelsLast(conv)) return Outcome::NoMatch();
  const absl::StatusOr<Window> window = Window::Parse(conv);
  if (!window.ok()) return Outcome::NoMatch();
  const bool is_explicit = window->padding == Padding::kExplicit;
  const Node& pad = *conv.input(0).node;
  if (!is_explicit && !(window->padding == Padding::kValid && pad.Is("Pad"))) return Outcome::NoMatch();

  const Value x = is_explicit ? conv.input(0) : pad.input(0);
  const Ints amounts = is_explicit ? conv.attr<Ints>("explicit_paddings") : ConstantInts(pad.input(1)).value_or(Ints());
  const bool is_same = AmountsToSame(conv, *window, x, amounts);
  if (!is_same && !is_explicit) return Outcome::NoMatch();
  Attrs attrs = {{"padding", std::string(is_same ? "SAME" : "VALID")}};
  if (is_explicit) attrs["explicit_paddings"] = Ints();
  return ReplaceWith(patch, conv,
                     CloneOnto(patch, conv, is_same ? x : AddPad(patch, DType::kFloat, x, amounts), attrs));
}

}  // namespace

absl::StatusOr<bool> CanonicalPadding(Graph& graph, PassContext& context) {
  return ApplyRule(graph, context, RespellPadding);
}

}  // namespace quantize::simplify
