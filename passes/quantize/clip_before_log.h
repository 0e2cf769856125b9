#pragma once

#include "passes/quantize/activation_ranges.h"
#include "passes/quantize/placement.h"

namespace quantize {

// Behind a logarithm, as in an audio front end, a quiet value counts as much as a loud one, and one that is rounded to
// zero is far off. This gives the layer results that reach one through float ops alone three more bits for their quiet
// values, and cuts off the loud ones. Returns whether there were any.
bool ClipBeforeLog(const Graph& graph, const Placement& placement, ActivationRanges& ranges);

}  // namespace quantize
