#pragma once

#include "passes/pass.h"

namespace quantize {

// On a node that writes codes: the real value of one step, and the float tensor that the codes stand for. They are
// for people and tools that look at a graph; execution never reads them.
inline constexpr char kScaleAttr[] = "_scale";
inline constexpr char kSourceAttr[] = "_source";

// Turns a fake-quant graph into the integer recipes of docs/arithmetic.md. A layer with quantized weights whose input
// has no quantizer finds its range at run time.
absl::StatusOr<bool> LowerToEightbit(Graph& graph, PassContext& context);

inline constexpr Pass kLowerEightbit = {"lower_eightbit", "Replaces fake-quantized ops with integer ones",
                                        LowerToEightbit};

}  // namespace quantize
