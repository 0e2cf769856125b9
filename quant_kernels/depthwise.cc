// A depthwise layer runs in passes of a few output rows. A word holds one channel of `depth` consecutive input rows (a
// group), and each output row of a pass has its own copy of the weights, shifted to where its window lies in the
// groups.

#include <algorithm>
#include <bit>
#include <cstring>

#include "quant_kernels/layer.h"

namespace quantize::kernels {
namespace {

constexpr int64_t kMaxRowsPerPass = 4;
constexpr int64_t kStagingBytes = 16 << 10;
constexpr int64_t kColumnGranule = 7;  // The usual tile.
constexpr int64_t kSlidingPassBytes = 16 << 10;

class DepthwiseLayer final : public Layer {
 public:
  DepthwiseLayer(const KernelSet& kernels, const LayerSpec& spec, WeightStore& store)
      : Layer(kernels, spec, 1, store),
        filter_width_(spec.filter_width),
        row_stride_(spec.row_stride),
        window_groups_(DivideUp(spec.filter_height, kernels_.depth)) {
    // A further row joins the pass if its window needs no more groups than the first one's.
    while (spec.row_dilation == 1 && row_stride_ <= spec.filter_height && pass_rows_ < kMaxRowsPerPass &&
           pass_rows_ * row_stride_ % kernels_.depth + spec.filter_height <= window_groups_ * kernels_.depth) {
      ++pass_rows_;
    }
    if (kernels_.depth == 4) {
      for (const int code : spec.weights) {
        const int weight = code - spec.weight_zero_point;
        parts_ = std::max(parts_, weight < 0 ? DivideUp(-weight, 128) : DivideUp(weight, 127));
      }
    }
    weights_ = store.Allocate<uint32_t>(RoundUp(channels_, kernels_.lanes) * pass_rows_ * taps());
    Pack(spec, store);
  }

  void Run(Context& context, const LayerCall& call) const override {
    const ImageShape output = call.window.OutputShape(call.input_shape, channels_);
    if (output.pixels() == 0) return;
    const int64_t passes = DivideUp(output.height, pass_rows_);
    const int64_t cycles = output.elements() * (taps() + 4) / (2 * kernels_.lanes);
    context.Split(output.batch * passes, cycles, [&](Range part, Scratch& scratch) {
      for (int64_t image = part.begin / passes; image * passes < part.end; ++image) {
        const Range own = {std::max<int64_t>(part.begin - image * passes, 0),
                           std::min(part.end - image * passes, passes)};
        RunImage(call, output, image, {own.begin * pass_rows_, std::min(own.end * pass_rows_, output.height)}, scratch);
      }
    });
  }

 private:
  int64_t taps() const { return parts_ * window_groups_ * filter_width_; }
  int64_t FirstGroup(int64_t row) const { return row * row_stride_ / kernels_.depth; }
  uint32_t* PanelWeights(const Panel& panel) const { return weights_ + panel.first * pass_rows_ * taps(); }

  // A weight beyond a signed byte is spelled as the sum of several parts, each with taps of its own.
  uint32_t WeightBits(const LayerSpec& spec, int64_t index, int64_t part) const {
    if (is_float_) return std::bit_cast<uint32_t>(spec.float_weights[index]);
    int weight = spec.weights[index] - spec.weight_zero_point;
    if (kernels_.depth == 2) return static_cast<uint16_t>(weight);
    for (int64_t i = 0; i < part; ++i) weight -= std::clamp(weight, -128, 127);
    return static_cast<uint8_t>(std::clamp(weight, -128, 127));
  }

  void Pack(const LayerSpec& spec, WeightStore& store) {
    const int64_t filter_taps = spec.filter_height * filter_width_;
    for (int64_t row = 0; row < pass_rows_; ++row) {
      for (int64_t i = 0; i < parts_ * filter_taps; ++i) {
        const int64_t part = i / filter_taps, filter_tap = i % filter_taps;
        const int64_t y = row * row_stride_ % kernels_.depth + filter_tap / filter_width_;
        const int64_t tap = (part * window_groups_ + y / kernels_.depth) * filter_width_ + filter_tap % filter_width_;
        const int64_t shift = y % kernels_.depth * 8 * element_bytes();
        for (const Panel& panel : panels_) {
          uint32_t* words = PanelWeights(panel) + (row * taps() + tap) * panel.vectors * kernels_.lanes;
          for (int c = 0; c < panel.channels; ++c) {
            words[c] |= WeightBits(spec, filter_tap * channels_ + panel.first + c, part) << shift;
          }
        }
      }
    }
    if (is_float_) return;
    std::vector<int32_t> sums(channels_);
    for (int64_t tap = 0; tap < filter_taps; ++tap) {
      for (int64_t c = 0; c < channels_; ++c) sums[c] += spec.weights[tap * channels_ + c] - spec.weight_zero_point;
    }
    FoldZeroPoint(spec, sums, filter_taps, store);
  }

  // The image's rows, with each channel repeated as often as the multiplier says.
  const uint8_t* ExpandedImage(const LayerCall& call, int64_t image, Buffer& expanded) const {
    const ImageShape& shape = call.input_shape;
    const int64_t elements = shape.height * shape.width * shape.channels;
    const uint8_t* from = static_cast<const uint8_t*>(call.input) + image * elements * input_bytes();
    const int64_t multiplier = channels_ / shape.channels;
    if (multiplier == 1) return from;
    uint8_t* to = expanded.Reserve(elements * multiplier * input_bytes());
    for (int64_t i = 0; i < elements; ++i) {
      if (is_float_) {
        std::fill_n(reinterpret_cast<float*>(to) + i * multiplier, multiplier, reinterpret_cast<const float*>(from)[i]);
      } else {
        std::fill_n(to + i * multiplier, multiplier, from[i]);
      }
    }
    return to;
  }

  const float* ImageScales(const LayerCall& call, int64_t image, std::vector<float>& scales) const {
    const float* own = EpilogueAt(call, 0).scale;
    if (call.channel_scale == nullptr) return own;
    scales.assign(RoundUp(channels_, kernels_.lanes), 0.0f);
    for (int64_t c = 0; c < channels_; ++c) scales[c] = call.channel_scale[image * channels_ + c] * own[c];
    return scales.data();
  }

  // Prepares `args` for the output columns in `columns`, and returns the first input column that they read.
  int64_t LayOutColumns(const LayerCall& call, Range columns, DepthwiseArgs& args, Scratch& scratch) const {
    const WindowAxis& axis = call.window.columns;
    const int64_t span = axis.Span(columns.size());
    const Overlap overlap(columns.begin * axis.stride - axis.pad_before, span, call.input_shape.width);
    args.pad_before = overlap.before;
    args.input_columns = overlap.inside;
    args.pad_after = overlap.after;
    args.output_columns = columns.size();
    args.adjacent_taps = axis.stride == 1 && axis.dilation == 1 ? axis.size : 1;
    args.staging = scratch.staging.Reserve(span * StagedColumnBytes());
    scratch.offsets.resize(std::max<size_t>(scratch.offsets.size(), pass_rows_ * taps()));
    int64_t* next = scratch.offsets.data();
    args.tap_columns = next;
    for (int64_t row = 0; row < pass_rows_; ++row) {
      for (int64_t part = 0; part < parts_; ++part) {
        for (int64_t group = FirstGroup(row), end = group + window_groups_; group < end; ++group) {
          for (int64_t x = 0; x < filter_width_; ++x) *next++ = group * span + x * axis.dilation;
        }
      }
    }
    return overlap.start;
  }

  int64_t StagedColumnBytes() const {
    return (FirstGroup(pass_rows_ - 1) + window_groups_) * panels_[0].vectors * kernels_.lanes * kWordBytes;
  }

  bool Slides(const LayerCall& call) const {
    const Finish finish = EpilogueAt(call, 0).finish;
    const auto fits = [&](const WindowAxis& axis) {
      return axis.size == 3 && axis.dilation == 1 && axis.stride == row_stride_;
    };
    return kernels_.sliding_depthwise != nullptr && parts_ == 1 && row_stride_ <= 2 && fits(call.window.rows) &&
           fits(call.window.columns) && (finish == Finish::kPlainCodes || finish == Finish::kCodes);
  }

  // How many output columns to stage at a time.
  int64_t ChunkColumns(int64_t width, int64_t stride) const {
    const int64_t fitting = kStagingBytes / (StagedColumnBytes() * stride);
    const int64_t chunks = DivideUp(width, std::max(fitting, 2 * kColumnGranule));
    return RoundUp(DivideUp(width, chunks), kColumnGranule);
  }

  void RunImage(const LayerCall& call, const ImageShape& output, int64_t image, Range rows, Scratch& scratch) const {
    const ImageShape& input = call.input_shape;
    const WindowAxis& vertical = call.window.rows;
    const uint8_t* pixels = ExpandedImage(call, image, scratch.expanded);
    const float* scales = ImageScales(call, image, scratch.floats);
    DepthwiseArgs args = {.input_stride = channels_ * input_bytes(),
                          .pad_word = PadWord(),
                          .output_width = output.width,
                          .column_step = call.window.columns.stride,
                          .taps = taps()};
    const int64_t row_bytes = input.width * args.input_stride;
    uint8_t* padding = scratch.padding.Reserve(row_bytes);
    std::memset(padding, input_zero_point_, row_bytes);
    const bool slides = Slides(call);
    const int64_t chunk = slides ? output.width : ChunkColumns(output.width, args.column_step);
    const int64_t pass =
        slides ? RoundUp(DivideUp(kSlidingPassBytes, output.width * std::min<int64_t>(channels_, 256)), 4) : pass_rows_;

    for (int64_t y = rows.begin; y < rows.end; y += pass) {
      args.output_rows = static_cast<int>(std::min(pass, rows.end - y));
      args.groups = static_cast<int>(FirstGroup(args.output_rows - 1) + window_groups_);
      scratch.rows.resize(slides ? vertical.Span(RoundUp(args.output_rows, 4)) : int64_t{args.groups} * kernels_.depth);
      args.rows = scratch.rows.data();
      const int64_t first_pixel = (image * output.height + y) * output.width;
      for (int64_t x = 0; x < output.width; x += chunk) {
        const int64_t column = LayOutColumns(call, {x, std::min(x + chunk, output.width)}, args, scratch);
        int64_t source = y * vertical.stride - vertical.pad_before;
        for (const uint8_t*& row : scratch.rows) {
          row =
              source >= 0 && source < input.height ? pixels + source * row_bytes + column * args.input_stride : padding;
          source += vertical.dilation;
        }
        args.epilogue = EpilogueAt(call, first_pixel + x);
        args.epilogue.scale = scales;
        RunPanels(slides ? kernels_.sliding_depthwise : kernels_.depthwise, args);
      }
      ApplyTable(EpilogueAt(call, first_pixel), args.output_rows * output.width, {0, channels_});
    }
  }

  void RunPanels(void (*kernel)(const DepthwiseArgs&), DepthwiseArgs& args) const {
    for (const Panel& panel : panels_) {
      args.panel = panel;
      args.weights = reinterpret_cast<const uint8_t*>(PanelWeights(panel));
      kernel(args);
    }
  }

  const int64_t filter_width_, row_stride_, window_groups_;
  int64_t pass_rows_ = 1;
  int64_t parts_ = 1;
  uint32_t* weights_;
};

}  // namespace

std::unique_ptr<Layer> PackDepthwise(const KernelSet& kernels, const LayerSpec& spec, WeightStore& store) {
  return std::make_unique<DepthwiseLayer>(kernels, spec, store);
}

}  // namespace quantize::kernels
