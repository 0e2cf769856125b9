#include "passes/quantize/choose_ranges.h"

#include <cmath>

#include "passes/quantize/histogram_ranges.h"

namespace quantize {
namespace {

// Clipping hits the values that matter most, so it counts for more than noise of the same power.
constexpr double kClippingWeight = 3;
// An extreme takes about positions^this of its neighbours with it.
constexpr double kClusterExponent = 0.2;

// One channel has been seen far less often than its whole tensor, so the next sample may well pass its peak. Beyond
// the top few, the extremes of an observation are taken to fall off exponentially, at a rate relative to the peak that
// all channels share.
class TailModel {
 public:
  TailModel(const std::vector<TopValues>& channels, const TensorStatistics& statistics) : channels_(channels) {
    const auto above = static_cast<double>(channels[0].values().size() - 1);
    double excess = 0, peaks = 0;
    for (const TopValues& top : channels) {
      for (const float value : top.values()) excess += (value - top.values().back()) / above;
      peaks += top.values().front();
    }
    relative_decay_ = peaks > 0 ? excess / peaks : 0;
    const auto positions = static_cast<double>(statistics.positions);
    density_ = kClippingWeight * std::pow(positions / static_cast<double>(statistics.observations), kClusterExponent) *
               above / positions;
  }

  double Peak(size_t channel) const { return channels_[channel].values().front(); }

  // The bound at which a further step outward adds as much rounding noise as it saves in clipping.
  float Bound(size_t channel, double other_side) const {
    const double decay = relative_decay_ * Peak(channel);
    if (!(decay > 0)) return static_cast<float>(Peak(channel));
    const double noise_slope = (Peak(channel) + other_side) / (6 * 255.0 * 255.0);
    const double bound = channels_[channel].values().back() + decay * std::log(2 * density_ * decay / noise_slope);
    return static_cast<float>(std::max(bound, Peak(channel)));
  }

 private:
  const std::vector<TopValues>& channels_;
  double relative_decay_;
  // The weighted share of all elements that lie beyond the last of the top few.
  double density_;
};

std::vector<Range> ChannelRanges(const TensorStatistics& statistics, Range whole) {
  if (statistics.channels == 1 || statistics.observations < 2) return {};
  const TailModel lows(statistics.lows, statistics), highs(statistics.highs, statistics);
  std::vector<Range> ranges;
  for (int64_t i = 0; i < statistics.channels; ++i) {
    ranges.push_back(Range{0 - lows.Bound(i, highs.Peak(i)), highs.Bound(i, lows.Peak(i))}.ClampedTo(whole));
  }
  return ranges;
}

Range WholeRange(const Calibration& calibration, const std::string& name, RangeMethod method) {
  switch (method) {
    case RangeMethod::kMse:
      return LeastSquaresRange(calibration.histograms.at(name));
    case RangeMethod::kPercentile:
      return PercentileRange(calibration.histograms.at(name));
    case RangeMethod::kEntropy:
      return EntropyRange(calibration.histograms.at(name));
    default:
      return calibration.tensors.at(name).Observed();
  }
}

}  // namespace

ActivationRanges ChooseRanges(const Calibration& calibration, RangeMethod method) {
  ActivationRanges ranges;
  for (const auto& [name, statistics] : calibration.tensors) {
    const Range whole = WholeRange(calibration, name, method);
    ranges[name] = {whole, ChannelRanges(statistics, whole)};
  }
  return ranges;
}

}  // namespace quantize
