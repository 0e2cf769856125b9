#include "quant_kernels/layer.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

namespace quantize::kernels {
namespace {

constexpr double kSafeInt32 = 1e9;

std::vector<Panel> DividePanels(const LayerKernels& kernels, int64_t channels, int fewest_vectors) {
  std::vector<Panel> panels;
  for (int64_t first = 0; first < channels; first += panels.back().channels) {
    const int64_t left = DivideUp(channels - first, kernels.lanes);
    int vectors = static_cast<int>(std::min<int64_t>(left, kernels.panel_vectors));
    if (left > vectors && left - vectors < fewest_vectors && vectors > fewest_vectors) --vectors;
    const int64_t width = std::min(channels - first, int64_t{vectors} * kernels.lanes);
    panels.push_back({first, static_cast<int>(width), vectors});
  }
  return panels;
}

const float* PaddedCopy(std::span<const float> values, int64_t size, float missing, WeightStore& store) {
  float* copy = store.Allocate<float>(size);
  std::fill(std::copy(values.begin(), values.end(), copy), copy + size, missing);
  return copy;
}

// Whether raised sums of up to this magnitude give the right codes. Below zero they stay negative. From kRaise on they
// grow exponentially, so there the codes must saturate, and the values must still fit int32.
bool CanRaise(double largest_sum, double scale) {
  if (scale < 0 || largest_sum >= 64 * kRaise) return false;
  return (largest_sum < kRaise || kRaise * scale >= 255) &&
         std::ldexp(kRaise * scale, static_cast<int>(largest_sum / kRaise) + 1) < kSafeInt32;
}

Finish CheapestFinish(const LayerSpec& spec, int64_t taps) {
  if (!spec.codes) return Finish::kFloats;
  if (!(std::abs(spec.residual_scale.scale) * 255 < kSafeInt32)) return Finish::kFullCodes;
  const double largest_weight = std::max(spec.weight_zero_point, 255 - spec.weight_zero_point);
  bool plain = spec.codes->zero_point == 0 && spec.codes->low == 0 && spec.codes->high == 255;
  for (size_t c = 0; c < spec.scale.size(); ++c) {
    const double bias = spec.bias.empty() ? 0 : std::abs(static_cast<double>(spec.bias[c]));
    const double largest_sum = bias + 255 * largest_weight * static_cast<double>(taps);
    if (!(largest_sum * std::abs(spec.scale[c]) < kSafeInt32)) return Finish::kFullCodes;
    plain = plain && CanRaise(largest_sum, spec.scale[c]);
  }
  return plain ? Finish::kPlainCodes : Finish::kCodes;
}

}  // namespace

Layer::Layer(const KernelSet& kernels, const LayerSpec& spec, int fewest_vectors, WeightStore& store)
    : kernel_set_(kernels),
      is_float_(!spec.float_weights.empty()),
      kernels_(is_float_ ? kernels.floating : kernels.integer),
      channels_(spec.output_channels),
      input_zero_point_(is_float_ ? 0 : spec.input_zero_point),
      panels_(DividePanels(kernels_, channels_, fewest_vectors)),
      table_(spec.table) {
  const int64_t padded = RoundUp(channels_, kernels_.lanes);
  bias_ = store.Allocate<int32_t>(padded);
  epilogue_ = {.finish = spec.codes ? Finish::kFullCodes : Finish::kFloats,
               .bias = bias_,
               .residual_scale = spec.residual_scale,
               .range = spec.codes.value_or(CodeRange{}),
               .low = spec.clamp.low,
               .high = spec.clamp.high};
  if (is_float_) {
    std::transform(spec.offset.begin(), spec.offset.end(), bias_, std::bit_cast<int32_t, float>);
    return;
  }
  epilogue_.scale = PaddedCopy(spec.scale, padded, 0.0f, store);
  // Adding minus zero changes no bit, not even a zero's sign.
  if (!spec.codes) epilogue_.offset = PaddedCopy(spec.offset, padded, -0.0f, store);
}

void Layer::FoldZeroPoint(const LayerSpec& spec, std::span<const int32_t> weight_sums, int64_t taps,
                          WeightStore& store) {
  for (int64_t c = 0; c < channels_; ++c) {
    const int64_t bias = spec.bias.empty() ? 0 : spec.bias[c];
    bias_[c] = static_cast<int32_t>(bias - int64_t{input_zero_point_ - kernels_.code_offset} * weight_sums[c]);
  }
  epilogue_.finish = CheapestFinish(spec, taps);
  if (epilogue_.finish != Finish::kPlainCodes) return;
  auto* raised = store.Allocate<int32_t>(RoundUp(channels_, kernels_.lanes));
  auto* offset = store.Allocate<float>(RoundUp(channels_, kernels_.lanes));
  for (int64_t c = 0; c < channels_; ++c) {
    raised[c] = static_cast<int32_t>(int64_t{bias_[c]} + std::bit_cast<int32_t>(kRaise));
    offset[c] = -kRaise * spec.scale[c];
  }
  epilogue_.raised_bias = raised;
  epilogue_.offset = offset;
}

Epilogue Layer::EpilogueAt(const LayerCall& call, int64_t pixel) const {
  Epilogue epilogue = epilogue_;
  const bool floats = epilogue.finish == Finish::kFloats;
  const int64_t bytes = floats ? sizeof(float) : 1;
  epilogue.output_stride = (call.output_pixel_stride > 0 ? call.output_pixel_stride : channels_) * bytes;
  epilogue.output = static_cast<uint8_t*>(call.output) + pixel * epilogue.output_stride;
  if (call.residual != nullptr) {
    epilogue.residual_stride = channels_ * bytes;
    epilogue.residual = static_cast<const uint8_t*>(call.residual) + pixel * epilogue.residual_stride;
    epilogue.finish = std::max(epilogue.finish, Finish::kResidualCodes);
  }
  if (call.pixel_scale != nullptr) epilogue.pixel_scale = call.pixel_scale + pixel;
  if (call.pixel_scale != nullptr || call.channel_scale != nullptr) {
    epilogue.finish = std::max(epilogue.finish, Finish::kFullCodes);
  }
  return epilogue;
}

void Layer::ApplyTable(const Epilogue& epilogue, int64_t pixels, Range channels) const {
  if (!table_) return;
  const bool dense = channels.size() == epilogue.output_stride;
  for (int64_t pixel = 0; pixel < (dense ? 1 : pixels); ++pixel) {
    uint8_t* codes = epilogue.output + pixel * epilogue.output_stride + channels.begin;
    kernel_set_.lookup(codes, channels.size() * (dense ? pixels : 1), table_->data(), codes);
  }
}

uint8_t* Layer::Pad(uint8_t* to, int64_t elements) const {
  const int32_t word = PadWord();
  if (kernels_.depth == 2) {
    std::fill_n(reinterpret_cast<int16_t*>(to), elements, static_cast<int16_t>(word));
  } else if (elements > 0) {
    std::memset(to, word & 0xff, elements * element_bytes());
  }
  return to + elements * element_bytes();
}

uint8_t* Layer::Convert(const uint8_t* from, int64_t elements, uint8_t* to) const {
  if (kernels_.convert != nullptr) {
    kernels_.convert(from, elements, to);
  } else {
    std::memcpy(to, from, elements * element_bytes());
  }
  return to + elements * element_bytes();
}

const uint8_t* Layer::Stage(const LayerCall& call, const uint8_t* image, const Overlap& rows, int64_t width,
                            Buffer& staging) const {
  const ImageShape& shape = call.input_shape;
  const Overlap columns(-call.window.columns.pad_before, width, shape.width);
  const int64_t row_elements = width * shape.channels;
  const int64_t input_row_bytes = shape.width * shape.channels * input_bytes();
  uint8_t* to = staging.Reserve((rows.before + rows.inside + rows.after) * row_elements * element_bytes() + kWordBytes);
  const uint8_t* from = image + rows.start * input_row_bytes;
  to = Pad(to, rows.before * row_elements);
  if (columns.inside == width && width == shape.width) {
    to = Convert(from, rows.inside * row_elements, to);
  } else {
    for (int64_t y = 0; y < rows.inside; ++y) {
      to = Pad(to, columns.before * shape.channels);
      to = Convert(from + y * input_row_bytes, columns.inside * shape.channels, to);
      to = Pad(to, columns.after * shape.channels);
    }
  }
  Pad(to, rows.after * row_elements + kernels_.depth);
  return staging.data();
}

int32_t Layer::PadWord() const {
  const uint32_t element = static_cast<uint8_t>(input_zero_point_ - kernels_.code_offset);
  return static_cast<int32_t>(element * (kernels_.depth == 4 ? 0x01010101 : 0x00010001));
}

}  // namespace quantize::kernels
