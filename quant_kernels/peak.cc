#include "quant_kernels/peak.h"

#include <algorithm>
#include <vector>

#include "quant_kernels/memory.h"
#include "quant_kernels/stopwatch.h"

namespace quantize::kernels {

double MeasurePeak(const KernelSet& kernels) {
  // Every pixel reads the same window, whose weights take 24 KiB.
  constexpr int64_t kPixels = 600, kWeightBytes = 24 << 10, kTrials = 100;
  const LayerKernels& integer = kernels.integer;
  const int channels = integer.lanes * integer.panel_vectors;
  const int64_t words = kWeightBytes / (channels * kWordBytes);
  const std::vector<int64_t> offsets(kPixels);
  WeightStore store;
  const uint8_t* weights = store.Allocate<uint8_t>(kWeightBytes);
  const GemmArgs args = {
      .patches = {store.Allocate<uint8_t>(words * kWordBytes), offsets.data(), kPixels, offsets.data(), 1, words},
      .panel = {0, channels, integer.panel_vectors},
      .weights = weights,
      .upcoming = weights,
      .epilogue = {.finish = Finish::kPlainCodes,
                   .bias = store.Allocate<int32_t>(channels),
                   .raised_bias = store.Allocate<int32_t>(channels),
                   .scale = store.Allocate<float>(channels),
                   .offset = store.Allocate<float>(channels),
                   .output = store.Allocate<uint8_t>(channels)}};
  double best = 0;
  const Stopwatch total;
  for (int trial = 0; trial < kTrials && total.seconds() < 0.02; ++trial) {
    const Stopwatch stopwatch;
    integer.gemm(args);
    best = std::max(best, static_cast<double>(kPixels * channels * words * integer.depth) / stopwatch.seconds());
  }
  return best;
}

}  // namespace quantize::kernels
