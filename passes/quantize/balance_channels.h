#pragma once

#include "passes/quantize/activation_ranges.h"
#include "passes/quantize/channel_links.h"

namespace quantize {

// The gain of each strand, within its `limits`, that leaves the least noise when a layer's weights share one step.
// A gain then also moves a channel's weights against those of its neighbours: up in the layer that writes the channel,
// down in those that read it. `weight_noise` is the power of the weights' error beside plain rounding to 8 bits.
std::vector<float> BalanceChannels(const Placement& placement, const ChannelLinks& links,
                                   const ActivationRanges& ranges, const std::vector<Range>& limits,
                                   double weight_noise);

}  // namespace quantize
