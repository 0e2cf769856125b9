#pragma once

#include <map>
#include <string>
#include <vector>

#include "passes/quantize/activation_ranges.h"
#include "passes/quantize/placement.h"
#include "passes/quantize/weight_format.h"

namespace quantize {

// By layer name: the factor by which each channel of its input grew.
using InputGains = std::map<std::string, std::vector<float>>;

// Gives every channel of an activation a step of its own, at no cost when the graph runs:
//
//   y = Layer(x, W); z = Layer(f(y), V)   =>   y = Layer(x, W * s); z = Layer(f(y), V / s)
//
// where s >= 1 stretches each channel towards the range of the whole tensor. With one step for all weights of a layer,
// s also evens those out and may be below 1, and a result that stays float is scaled back by a Mul. `ranges` gains an
// entry for each Mul that scales a float tensor before its quantizer. `placement` is stale afterwards.
absl::StatusOr<InputGains> EqualizeChannels(Graph& graph, const Placement& placement, ActivationRanges& ranges,
                                            WeightFormat format);

}  // namespace quantize
