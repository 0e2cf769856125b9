// A 3x3 convolution by Winograd's F(2x2, 3x3), for multipliers that take 16-bit elements anyway. A block of 2x2 output
// pixels takes 16 products for each pair of channels in place of 36. The filter's transform is doubled along each axis,
// which makes everything whole and the result exactly four times the convolution.

#include "quant_kernels/winograd.h"

#include <algorithm>
#include <cstdlib>

namespace quantize::kernels {
namespace {

// With fewer channels, the transforms cost what the products save.
constexpr int64_t kFewestChannels = 32;
// The sums of this many blocks stay in the first cache level.
constexpr int64_t kBlocksAtOnce = 36;
constexpr int kFilterTransform[4][3] = {{2, 0, 0}, {1, 1, 1}, {1, -1, 1}, {0, 0, 2}};

// The sum over the filter of term(weight), for each output channel.
template <class Sum, class Term>
std::vector<Sum> SumWeights(const LayerSpec& spec, const Term& term) {
  std::vector<Sum> sums(spec.output_channels);
  for (size_t first = 0; first < spec.weights.size(); first += sums.size()) {
    for (size_t c = 0; c < sums.size(); ++c) sums[c] += term(spec.weights[first + c] - spec.weight_zero_point);
  }
  return sums;
}

class Winograd final : public Layer {
 public:
  Winograd(const KernelSet& kernels, const LayerSpec& spec, WeightStore& store)
      : Layer(kernels, spec, 1, store),
        pixel_bytes_(spec.input_channels * element_bytes()),
        weights_(store.Allocate<uint8_t>(RoundUp(channels_, kernels_.lanes) * kWinogradTerms * pixel_bytes_)) {
    for (int term = 0; term < kWinogradTerms; ++term) PackTerm(spec, term);
    FoldZeroPoint(spec, SumWeights<int32_t>(spec, std::identity()), 9 * spec.input_channels, store);
  }

  void Run(Context& context, const LayerCall& call) const override {
    const ImageShape output = call.window.OutputShape(call.input_shape, channels_);
    if (output.pixels() == 0) return;
    const int64_t block_rows = DivideUp(output.height, 2);
    const int64_t band = DivideUp(block_rows, DivideUp(block_rows, DivideUp(4 * kBlocksAtOnce, output.width)));
    const int64_t cycles = output.elements() * pixel_bytes_ / (2 * kernels_.lanes);
    context.Split(output.batch * block_rows, cycles, [&](Range part, Scratch& scratch) {
      for (int64_t row = part.begin, count = 0; row < part.end; row += count) {
        const int64_t y = row % block_rows;
        count = std::min({band, part.end - row, block_rows - y});
        RunBand(call, output, row / block_rows, {2 * y, std::min(2 * (y + count), output.height)}, scratch);
      }
    });
  }

 private:
  int64_t TermBytes(const Panel& panel) const { return pixel_bytes_ * panel.vectors * kernels_.lanes; }
  uint8_t* TermWeights(const Panel& panel, int term) const {
    return weights_ + panel.first * kWinogradTerms * pixel_bytes_ + term * TermBytes(panel);
  }

  void PackTerm(const LayerSpec& spec, int term) {
    std::vector<int16_t> row(channels_);
    for (int64_t k = 0; k < spec.input_channels; ++k) {
      std::fill(row.begin(), row.end(), 0);
      for (int tap = 0; tap < 9; ++tap) {
        const int factor = kFilterTransform[term % 4][tap / 3] * kFilterTransform[term / 4][tap % 3];
        if (factor == 0) continue;
        const uint8_t* codes = &spec.weights[(tap * spec.input_channels + k) * channels_];
        for (size_t c = 0; c < row.size(); ++c) {
          row[c] = static_cast<int16_t>(row[c] + factor * (codes[c] - spec.weight_zero_point));
        }
      }
      for (const Panel& panel : panels_) {
        auto* pairs =
            reinterpret_cast<int16_t*>(TermWeights(panel, term)) + (k - k % 2) * panel.vectors * kernels_.lanes;
        for (int64_t c = 0; c < panel.channels; ++c) pairs[2 * c + k % 2] = row[panel.first + c];
      }
    }
  }

  void RunBand(const LayerCall& call, const ImageShape& output, int64_t image, Range rows, Scratch& scratch) const {
    const ImageShape& input = call.input_shape;
    BlockArgs blocks = {.blocks_per_row = DivideUp(output.width, 2),
                        .rows = rows.size(),
                        .columns = output.width,
                        .epilogue = EpilogueAt(call, (image * output.height + rows.begin) * output.width)};
    const int64_t width = 2 * blocks.blocks_per_row + 2, total = DivideUp(rows.size(), 2) * blocks.blocks_per_row;
    const uint8_t* staged =
        Stage(call, static_cast<const uint8_t*>(call.input) + image * input.elements() / input.batch,
              Overlap(rows.begin - call.window.rows.pad_before, RoundUp(rows.size(), 2) + 2, input.height), width,
              scratch.staging);
    // The extra line keeps a block's terms in different sets of the cache.
    const int64_t term_bytes = kBlocksAtOnce * pixel_bytes_ + kCacheLine;
    uint8_t* terms = scratch.expanded.Reserve(kWinogradTerms * term_bytes);
    for (int64_t part = 0, parts = DivideUp(total, kBlocksAtOnce); part < parts; ++part) {
      const Range range = EvenPart(total, parts, part);
      for (int64_t i = range.begin; i < range.end; ++i) {
        const int64_t corner = 2 * (i / blocks.blocks_per_row * width + i % blocks.blocks_per_row);
        kernel_set_.winograd.transform(staged + corner * pixel_bytes_, width * pixel_bytes_, pixel_bytes_,
                                       terms + (i - range.begin) * pixel_bytes_, term_bytes);
      }
      blocks.first = range.begin;
      blocks.count = range.size();
      RunPanels(terms, term_bytes, blocks, scratch.padding);
    }
    ApplyTable(blocks.epilogue, rows.size() * output.width, {0, channels_});
  }

  void RunPanels(const uint8_t* terms, int64_t term_bytes, BlockArgs& blocks, Buffer& buffer) const {
    std::array<int64_t, kBlocksAtOnce> offsets;
    for (int64_t i = 0; i < kBlocksAtOnce; ++i) offsets[i] = i * pixel_bytes_;
    GemmArgs args = {.patches = {nullptr, offsets.data(), blocks.count, offsets.data(), 1, pixel_bytes_ / kWordBytes}};
    for (const Panel& panel : panels_) {
      const int64_t sum_bytes = int64_t{panel.vectors} * kernels_.lanes * kWordBytes;
      // An odd stride, for the sake of the cache again.
      blocks.block_bytes = (kWinogradTerms + 1) * sum_bytes;
      uint8_t* sums = buffer.Reserve(kBlocksAtOnce * blocks.block_bytes);
      blocks.sums = sums;
      blocks.panel = args.panel = panel;
      args.epilogue.output_stride = blocks.block_bytes;
      args.upcoming_bytes = TermBytes(panel);
      for (int term = 0; term < kWinogradTerms; ++term) {
        args.patches.input = terms + term * term_bytes;
        args.weights = TermWeights(panel, term);
        args.upcoming = TermWeights(panel, term + 1);
        args.epilogue.output = sums + term * sum_bytes;
        kernel_set_.winograd.multiply(args);
      }
      kernel_set_.winograd.finish(blocks);
    }
  }

  const int64_t pixel_bytes_;
  uint8_t* const weights_;  // [panel][term][word][vector][lane]
};

}  // namespace

std::unique_ptr<Layer> PackWinograd(const KernelSet& kernels, const LayerSpec& spec, WeightStore& store) {
  if (kernels.winograd.transform == nullptr || !spec.float_weights.empty() || spec.filter_height != 3 ||
      spec.filter_width != 3 || spec.row_stride != 1 || spec.column_stride != 1 || spec.row_dilation != 1 ||
      spec.column_dilation != 1 || std::min(spec.input_channels, spec.output_channels) < kFewestChannels ||
      spec.input_channels % (int64_t{kernels.integer.lanes} * kernels.integer.depth) != 0) {
    return nullptr;
  }
  const std::vector<int64_t> magnitudes = SumWeights<int64_t>(spec, [](int weight) { return std::abs(weight); });
  if (*std::max_element(magnitudes.begin(), magnitudes.end()) * 255 * 4 > std::numeric_limits<int32_t>::max()) {
    return nullptr;
  }
  return std::make_unique<Winograd>(kernels, spec, store);
}

}  // namespace quantize::kernels
