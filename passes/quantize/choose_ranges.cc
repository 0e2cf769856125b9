#include "passes/quantize/choose_ranges.h"

#include <cmath>
#include <cstdlib>

#include "passes/quantize/histogram_ranges.h"

namespace quantize {
namespace {

double Knob(const char* name, double fallback) { return getenv(name) ? atof(getenv(name)) : fallback; }

// One side of a channel. Above `threshold`, the extreme of an observation is taken to fall off exponentially.
struct Tail {
  double peak = 0;
  double threshold = 0;
  double decay = 0;
  // How many elements in one lie above the threshold.
  double density = 0;

  // How fast the mean squared clipping error falls as the bound rises.
  double Gain(double bound) const {
    return decay > 0 ? 2 * density * decay * std::exp(std::min((threshold - bound) / decay, 50.0)) : 0;
  }
};

Tail FitTail(const TopValues& top, const TensorStatistics& statistics) {
  const std::span<const float> values = top.values();
  Tail tail{.peak = values.front(), .threshold = values.back()};
  if (values.size() < 2) return tail;
  const auto above = static_cast<double>(values.size() - 1);
  for (const float value : values) tail.decay += (value - tail.threshold) / above;
  // An extreme takes its neighbours with it, and clipping it hurts more than noise of the same power.
  const double per_observation =
      static_cast<double>(statistics.positions) / static_cast<double>(statistics.observations);
  tail.density =
      Knob("QW", 4) * std::pow(per_observation, Knob("QP", 0.25)) * above / static_cast<double>(statistics.positions);
  return tail;
}

// The bound at which a further step outward adds as much rounding noise as it saves in clipping.
double BestBound(std::span<const Tail> tails, double other_side) {
  double low = 0;
  for (const Tail& tail : tails) low = std::max(low, tail.peak);
  double high = Knob("QH", 3) * low;
  low *= Knob("QL", 1);
  for (int step = 0; step < 12; ++step) {
    const double bound = (low + high) / 2;
    double gain = 0;
    for (const Tail& tail : tails) gain += tail.Gain(bound) / static_cast<double>(tails.size());
    (gain > (bound + other_side) / (6 * 255.0 * 255.0) ? low : high) = bound;
  }
  return low;
}

Range BestRange(std::span<const Tail> lows, std::span<const Tail> highs, Range observed, Range limits) {
  const Range best{static_cast<float>(-BestBound(lows, observed.max)),
                   static_cast<float>(BestBound(highs, -observed.min))};
  return best.ClampedTo(limits.Union({}));
}

ActivationRange ExpectedRange(const TensorStatistics& statistics, Range limits) {
  std::vector<Tail> lows, highs;
  for (const TopValues& top : statistics.lows) lows.push_back(FitTail(top, statistics));
  for (const TopValues& top : statistics.highs) highs.push_back(FitTail(top, statistics));
  ActivationRange range{BestRange(lows, highs, statistics.Observed(), limits)};
  if (statistics.channels == 1 || statistics.observations < 2) return range;
  for (size_t i = 0; i < lows.size(); ++i) {
    const Range observed{static_cast<float>(-lows[i].peak), static_cast<float>(highs[i].peak)};
    range.channels.push_back(BestRange({&lows[i], 1}, {&highs[i], 1}, observed, range.whole));
  }
  return range;
}

}  // namespace

ActivationRanges ChooseRanges(const Placement& placement, const Calibration& calibration, RangeMethod method) {
  ActivationRanges ranges;
  for (const Site& site : placement.sites) {
    const std::string name = site.value.name();
    const auto found = calibration.tensors.find(name);
    if (found == calibration.tensors.end()) continue;
    switch (method) {
      case RangeMethod::kAuto:
        ranges[name] = ExpectedRange(found->second, Describe(site.value).clamp);
        break;
      case RangeMethod::kMinMax:
        ranges[name] = {found->second.Observed()};
        break;
      case RangeMethod::kMse:
        ranges[name] = {LeastSquaresRange(calibration.histograms.at(name))};
        break;
      case RangeMethod::kPercentile:
        ranges[name] = {PercentileRange(calibration.histograms.at(name))};
        break;
      case RangeMethod::kEntropy:
        ranges[name] = {EntropyRange(calibration.histograms.at(name))};
        break;
    }
  }
  return ranges;
}

}  // namespace quantize
