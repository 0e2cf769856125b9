// Minimum(Maximum(x, 0), 6)  =>  Relu6(x)
//
// A chain of clamps with scalar bounds becomes one Relu, Relu6 or ClipByValue. Any other clamp that is open on one
// side stays a Maximum or Minimum.

#include <algorithm>
#include <cmath>

#include "passes/simplify/builders.h"
#include "passes/simplify/passes.h"
#include "passes/simplify/queries.h"

namespace quantize::simplify {
namespace {

absl::string_view OpFor(const Clamp& clamp) {
  if (clamp.low == 0 && clamp.high == 6) return "Relu6";
  if (std::isinf(clamp.high)) return clamp.low == 0 ? "Relu" : "Maximum";
  return std::isinf(clamp.low) ? "Minimum" : "ClipByValue";
}

Outcome RespellClamp(const Node& node, Patch& patch) {
  std::optional<Clamp> clamp = MatchClamp(node);
  if (!clamp) return Outcome::NoMatch();
  const Node* last = &node;
  while (const Node* next = last->output().sole_reader()) {
    const std::optional<Clamp> later = MatchClamp(*next);
    if (!later) break;
    clamp->low = std::clamp(clamp->low, later->low, later->high);
    clamp->high = std::clamp(clamp->high, later->low, later->high);
    last = next;
  }
  const absl::string_view op = OpFor(*clamp);
  if (last == &node && node.Is(op) && node.input(0) == clamp->input) return Outcome::NoMatch();

  patch.MoveTo(*last);
  std::vector<Value> inputs = {clamp->input};
  if (op == "Maximum" || op == "ClipByValue") inputs.push_back(patch.Scalar("low", clamp->low));
  if (op == "Minimum" || op == "ClipByValue") inputs.push_back(patch.Scalar("high", clamp->high));
  return ReplaceWith(patch, *last, patch.Float(op, std::move(inputs)));
}

}  // namespace

absl::StatusOr<bool> CanonicalClamps(Graph& graph, PassContext& context) {
  return ApplyRule(graph, context, RespellClamp);
}

}  // namespace quantize::simplify
