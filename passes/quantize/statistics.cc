#include "passes/quantize/statistics.h"

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <numeric>

#include "quant_kernels/dispatch.h"

namespace quantize {
namespace {

// Attention masks and padding use huge negative numbers for minus infinity; no range should stretch to them.
constexpr float kSentinel = -1e8f;

}  // namespace

void TopValues::Add(float value) {
  if (count_ == kCapacity && value <= values_.back()) return;
  count_ = std::min<size_t>(count_ + 1, kCapacity);
  size_t position = count_ - 1;
  for (; position > 0 && values_[position - 1] < value; --position) values_[position] = values_[position - 1];
  values_[position] = value;
}

bool TensorStatistics::Add(const Tensor& tensor) {
  if (tensor.size() == 0) return true;
  // Few channels are scanned several pixels at a time, so that the loop is long enough to vectorize.
  const int64_t rows = tensor.size() / channels;
  const int64_t width = channels * (channels < 64 ? std::gcd<int64_t>(rows, 16) : 1);
  const Eigen::Map<const Eigen::ArrayXXf> values(tensor.data<float>(), width, tensor.size() / width);
  Eigen::ArrayXf high = Eigen::ArrayXf::Zero(width), low = high;
  static const kernels::KernelSet& kernels = *kernels::SupportedKernelSets().front();
  if (!kernels.bound_columns(values.data(), values.cols(), width, low.data(), high.data())) return false;
  if (low.minCoeff() < kSentinel) low = (values < kSentinel).select(0.0f, values).rowwise().minCoeff().min(0.0f);

  highs.resize(channels);
  lows.resize(channels);
  for (int64_t channel = 0; channel < channels; ++channel) {
    Range range;
    for (int64_t i = channel; i < width; i += channels) range = range.Union({low[i], high[i]});
    highs[channel].Add(range.max);
    lows[channel].Add(-range.min);
  }
  ++observations;
  positions += rows;
  return true;
}

Range TensorStatistics::Observed() const {
  Range range;
  for (size_t i = 0; i < highs.size(); ++i) range = range.Union({-lows[i].values()[0], highs[i].values()[0]});
  return range;
}

void Histogram::Add(const Tensor& tensor) {
  if (!(range.max > range.min)) return;
  const double bins_per_unit = 1 / bin_width();
  for (const float value : tensor.floats()) {
    if (value == 0 || value < kSentinel) continue;
    ++counts[static_cast<int>(std::clamp((value - range.min) * bins_per_unit, 0.0, kBins - 1.0))];
  }
}

}  // namespace quantize
