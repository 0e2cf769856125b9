#include "passes/quantize/histogram_ranges.h"

#include <cmath>
#include <numeric>

#include "absl/functional/function_ref.h"

namespace quantize {
namespace {

constexpr int kLevels = 256;

// The bins from `first` up to, not including, `end`.
struct Bins {
  int first = 0;
  int end = Histogram::kBins;
};

Range RangeOf(const Histogram& histogram, Bins bins) {
  const auto edge = [&](int bin) { return static_cast<float>(histogram.range.min + bin * histogram.bin_width()); };
  return Range{edge(bins.first), edge(bins.end)}.Union({});
}

// Moves each end in turn to where the cost is least. Zero stays inside.
Range Minimize(const Histogram& histogram, absl::FunctionRef<double(Bins)> cost) {
  constexpr int kStride = 8;
  if (!(histogram.bin_width() > 0)) return histogram.range;
  const double zero = -histogram.range.min / histogram.bin_width();
  Bins best;
  double least = cost(best);
  const auto consider = [&](Bins bins) {
    if (bins.end - bins.first < kLevels) return;
    const double value = cost(bins);
    if (value < least) std::tie(least, best) = std::pair(value, bins);
  };
  for (int round = 0; round < 2; ++round) {
    for (int end = Histogram::kBins; end >= zero; end -= kStride) consider({best.first, end});
    for (int first = 0; first <= zero; first += kStride) consider({first, best.end});
  }
  return RangeOf(histogram, best);
}

// The values in the first bins, and what cutting them off costs, for each number of bins.
struct Tail {
  Tail(auto bin, auto end) {
    for (double distances = 0; bin != end; ++bin) {
      squared_error.push_back(squared_error.back() + 2 * distances + values.back() + *bin / 4);
      distances += values.back() + *bin / 2;
      values.push_back(values.back() + *bin);
    }
  }

  std::vector<double> values = {0};
  std::vector<double> squared_error = {0};
};

double Divergence(const std::vector<double>& counts, Bins bins) {
  std::vector<double> clipped(counts.begin() + bins.first, counts.begin() + bins.end);
  const double inside = std::accumulate(clipped.begin(), clipped.end(), 0.0);
  clipped.front() += std::accumulate(counts.begin(), counts.begin() + bins.first, 0.0);
  clipped.back() += std::accumulate(counts.begin() + bins.end, counts.end(), 0.0);
  const double total = std::accumulate(clipped.begin(), clipped.end(), 0.0);
  double divergence = 0;
  for (size_t level = 0; level < kLevels; ++level) {
    const size_t first = level * clipped.size() / kLevels, end = (level + 1) * clipped.size() / kLevels;
    // A level spreads its own values over its occupied bins; clipped values it cannot explain.
    double mass = 1e-3, occupied = 0;
    for (size_t i = first; i < end; ++i) {
      mass += counts[bins.first + i];
      occupied += clipped[i] > 0 ? 1 : 0;
    }
    for (size_t i = first; i < end; ++i) {
      if (clipped[i] > 0)
        divergence += clipped[i] / total * std::log(clipped[i] / total / (mass / occupied / (inside + 1)));
    }
  }
  return divergence;
}

}  // namespace

Range LeastSquaresRange(const Histogram& histogram, int levels) {
  const std::vector<double>& counts = histogram.counts;
  const Tail low(counts.begin(), counts.end()), high(counts.rbegin(), counts.rend());
  return Minimize(histogram, [&](Bins bins) {
    const double step = (bins.end - bins.first) / (levels - 1.0);
    return low.squared_error[bins.first] + high.squared_error[Histogram::kBins - bins.end] +
           (low.values[bins.end] - low.values[bins.first]) * step * step / 12;
  });
}

Range PercentileRange(const Histogram& histogram) {
  const std::vector<double>& counts = histogram.counts;
  const double allowance = 1e-5 * std::accumulate(counts.begin(), counts.end(), 0.0);
  Bins bins;
  for (double cut = 0; bins.first + 1 < bins.end && (cut += counts[bins.first]) < allowance;) ++bins.first;
  for (double cut = 0; bins.first + 1 < bins.end && (cut += counts[bins.end - 1]) < allowance;) --bins.end;
  return RangeOf(histogram, bins);
}

Range EntropyRange(const Histogram& histogram) {
  return Minimize(histogram, [&](Bins bins) { return Divergence(histogram.counts, bins); });
}

}  // namespace quantize
