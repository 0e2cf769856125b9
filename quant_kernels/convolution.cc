// Convolution as a matrix product that reads its windows in place. The input is copied, a band of rows at a time, only
// when it needs padding or conversion.

#include <algorithm>
#include <cstring>

#include "quant_kernels/layer.h"
#include "quant_kernels/winograd.h"

namespace quantize::kernels {
namespace {

// A band's input and output stay in the first cache level when the weights are few. When they are many, the band
// grows towards the size of the second level, so that the weights are streamed as few times as possible.
constexpr int64_t kSmallestBandBytes = 24 << 10;
constexpr int64_t kLargestBandBytes = 512 << 10;
// A panel of one vector is bound by its loads.
constexpr int kFewestVectors = 2;

// The pixels of a pointwise layer are independent, so it runs as one column of them.
LayerCall FlattenPointwise(LayerCall call) {
  for (const WindowAxis& axis : {call.window.rows, call.window.columns}) {
    if (axis.size != 1 || axis.stride != 1 || axis.pad_before != 0 || axis.pad_after != 0) return call;
  }
  call.input_shape = {1, call.input_shape.pixels(), 1, call.input_shape.channels};
  return call;
}

class Convolution final : public Layer {
 public:
  Convolution(const KernelSet& kernels, const LayerSpec& spec, WeightStore& store)
      : Layer(kernels, spec, kFewestVectors, store) {
    taps_per_segment_ = spec.column_dilation == 1 ? spec.filter_width : 1;
    segment_count_ = spec.filter_height * spec.filter_width / taps_per_segment_;
    segment_length_ = taps_per_segment_ * spec.input_channels;
    segment_words_ = DivideUp(segment_length_, kernels_.depth);
    weight_bytes_ = RoundUp(channels_, kernels_.lanes) * channel_bytes();
    weights_ = store.Allocate<uint8_t>(weight_bytes_);
    if (is_float_) {
      PackFloats(spec);
    } else {
      PackCodes(spec, store);
    }
  }

  void Run(Context& context, const LayerCall& original) const override {
    const LayerCall call = FlattenPointwise(original);
    const ImageShape output = call.window.OutputShape(call.input_shape, channels_);
    if (output.pixels() == 0) return;
    const Range rows = {0, output.batch * output.height};
    const Range panels = {0, static_cast<int64_t>(panels_.size())};
    const int64_t cycles = (output.pixels() + 4) * weight_bytes_ / (2 * kWordBytes * kernels_.lanes);
    // Threads that divide the rows each read all the weights. Threads that divide the panels must exchange the input
    // and the output between their caches, which costs far more per byte.
    const bool by_panels = weight_bytes_ > 6 * (call.input_shape.elements() + output.elements()) * input_bytes() &&
                           (panels.end % context.threads() == 0 || panels.end >= 5 * context.threads());
    if (by_panels || rows.end == 1) {
      context.Split(panels.end, cycles, [&](Range part, Scratch& s) { RunPart(call, output, rows, part, s); });
    } else {
      context.Split(rows.end, cycles, [&](Range part, Scratch& s) { RunPart(call, output, part, panels, s); });
    }
  }

 private:
  int64_t channel_bytes() const { return segment_count_ * segment_words_ * kWordBytes; }
  uint8_t* PanelWeights(const Panel& panel) const { return weights_ + panel.first * channel_bytes(); }

  void PackFloats(const LayerSpec& spec) {
    for (int64_t k = 0; k < segment_count_ * segment_length_; ++k) {
      for (const Panel& panel : panels_) {
        std::memcpy(PanelWeights(panel) + k * panel.vectors * kernels_.lanes * kWordBytes,
                    &spec.float_weights[k * channels_ + panel.first], panel.channels * sizeof(float));
      }
    }
  }

  // Weights that do not fit a signed byte around their own zero point are centred on 128, and each pixel makes up the
  // difference with the sum of its window.
  void PackCodes(const LayerSpec& spec, WeightStore& store) {
    int center = spec.weight_zero_point;
    if (kernels_.depth == 4 && center != 128) {
      const auto [low, high] = std::minmax_element(spec.weights.begin(), spec.weights.end());
      if (*low - center < -128 || *high - center > 127) center = 128;
    }
    window_sum_factor_ = center - spec.weight_zero_point;

    const int64_t taps = segment_count_ * segment_length_;
    std::vector<int32_t> sums(channels_, static_cast<int32_t>(taps * window_sum_factor_));
    std::vector<uint32_t> words(channels_);
    for (int64_t word = 0; word < segment_count_ * segment_words_; ++word) {
      const int64_t first = word % segment_words_ * kernels_.depth;
      const uint8_t* rows = &spec.weights[(word / segment_words_ * segment_length_ + first) * channels_];
      InterleaveWeights(rows, std::min<int64_t>(kernels_.depth, segment_length_ - first), center, words, sums);
      for (const Panel& panel : panels_) {
        std::memcpy(PanelWeights(panel) + word * panel.vectors * kernels_.lanes * kWordBytes, &words[panel.first],
                    panel.channels * sizeof(uint32_t));
      }
    }
    FoldZeroPoint(spec, sums, taps, store);
  }

  void InterleaveWeights(const uint8_t* rows, int64_t row_count, int center, std::span<uint32_t> words,
                         std::span<int32_t> sums) const {
    const int bits = 32 / kernels_.depth;
    const uint32_t mask = (1u << bits) - 1;
    std::fill(words.begin(), words.end(), 0);
    for (int r = 0; r < row_count; ++r, rows += words.size()) {
      for (size_t c = 0; c < words.size(); ++c) {
        const int32_t weight = rows[c] - center;
        words[c] |= (weight & mask) << (r * bits);
        sums[c] += weight;
      }
    }
  }

  bool NeedsStaging(const LayerCall& call, const ImageShape& output) const {
    const auto pads = [](const WindowAxis& axis, int64_t inputs, int64_t outputs) {
      return axis.pad_before > 0 || axis.Span(outputs) > inputs;
    };
    // A segment's last word may reach past its window, which only the staging buffer allows for.
    return kernels_.convert != nullptr || segment_length_ % kernels_.depth != 0 ||
           pads(call.window.rows, call.input_shape.height, output.height) ||
           pads(call.window.columns, call.input_shape.width, output.width);
  }

  // The windows of `rows` x `columns` output pixels over an image that is `width` pixels wide.
  Patches LayOutPatches(const LayerCall& call, int64_t rows, int64_t columns, int64_t width,
                        std::vector<int64_t>& offsets) const {
    const Window& window = call.window;
    const int64_t pixel_bytes = call.input_shape.channels * element_bytes();
    offsets.resize(std::max<size_t>(offsets.size(), segment_count_ + rows * columns));
    int64_t* next = offsets.data();
    for (int64_t y = 0; y < window.rows.size; ++y) {
      for (int64_t x = 0; x < window.columns.size; x += taps_per_segment_) {
        *next++ = (y * window.rows.dilation * width + x * window.columns.dilation) * pixel_bytes;
      }
    }
    const int64_t row_step = window.rows.stride * width * pixel_bytes;
    const int64_t column_step = window.columns.stride * pixel_bytes;
    for (int64_t y = 0; y < rows; ++y) {
      for (int64_t x = 0; x < columns; ++x) *next++ = y * row_step + x * column_step;
    }
    return {.pixel_offsets = offsets.data() + segment_count_,
            .segment_offsets = offsets.data(),
            .segment_count = segment_count_,
            .segment_words = segment_words_};
  }

  int64_t BandRows(const ImageShape& input, const ImageShape& output, int64_t rows) const {
    const int64_t row_bytes = output.width * (input.channels * element_bytes() + channels_ * input_bytes());
    const int64_t budget = std::clamp(2 * weight_bytes_, kSmallestBandBytes, kLargestBandBytes);
    // Fewer pixels than this would waste much of their last tile.
    const int64_t wanted = std::max(budget / row_bytes, DivideUp(96, output.width));
    rows = std::min(rows, output.height);
    return DivideUp(rows, std::max<int64_t>(1, rows / wanted));
  }

  // `rows` counts output rows through the batch.
  void RunPart(const LayerCall& call, const ImageShape& output, Range rows, Range panels, Scratch& scratch) const {
    const ImageShape& input = call.input_shape;
    const WindowAxis& vertical = call.window.rows;
    const bool staged = NeedsStaging(call, output);
    const int64_t width = staged ? call.window.columns.Span(output.width) : input.width;
    const int64_t band_rows = BandRows(input, output, rows.size());
    const int64_t input_row_bytes = input.width * input.channels * input_bytes();
    GemmArgs args = {.patches = LayOutPatches(call, band_rows, output.width, width, scratch.offsets)};
    for (int64_t row = rows.begin, count = 0; row < rows.end; row += count) {
      const int64_t y = row % output.height;
      count = std::min({band_rows, rows.end - row, output.height - y});
      const uint8_t* image =
          static_cast<const uint8_t*>(call.input) + row / output.height * input.height * input_row_bytes;
      const Overlap band(y * vertical.stride - vertical.pad_before, vertical.Span(count), input.height);
      args.patches.input =
          staged ? Stage(call, image, band, width, scratch.staging) : image + band.start * input_row_bytes;
      args.patches.pixels = count * output.width;
      args.epilogue = EpilogueAt(call, row * output.width);
      if (window_sum_factor_ != 0) AddWindowSums(args, scratch.sums);
      RunBand(args, panels);
    }
  }

  void AddWindowSums(GemmArgs& args, std::vector<int32_t>& sums) const {
    sums.resize(args.patches.pixels);
    kernel_set_.sum_patches(args.patches, segment_length_, window_sum_factor_, sums.data());
    args.epilogue.pixel_bias = sums.data();
    args.epilogue.finish = std::max(args.epilogue.finish, Finish::kFullCodes);
  }

  void RunBand(GemmArgs& args, Range panels) const {
    for (int64_t p = panels.begin; p < panels.end; ++p) {
      args.panel = panels_[p];
      args.weights = PanelWeights(args.panel);
      args.upcoming_bytes = args.panel.vectors * kernels_.lanes * channel_bytes();
      args.upcoming = args.weights + args.upcoming_bytes;
      kernels_.gemm(args);
    }
    ApplyTable(args.epilogue, args.patches.pixels,
               {panels_[panels.begin].first, args.panel.first + args.panel.channels});
  }

  // Without horizontal dilation, a whole row of the window is one run of memory: a 3-channel stem wastes little.
  int64_t taps_per_segment_;
  int64_t segment_count_, segment_length_, segment_words_;
  int32_t window_sum_factor_ = 0;
  int64_t weight_bytes_;
  uint8_t* weights_;
};

}  // namespace

std::unique_ptr<Layer> PackConvolution(const KernelSet& kernels, const LayerSpec& spec, WeightStore& store) {
  if (std::unique_ptr<Layer> layer = PackWinograd(kernels, spec, store)) return layer;
  return std::make_unique<Convolution>(kernels, spec, store);
}

}  // namespace quantize::kernels
