#pragma once

// What convolutions and depthwise layers share. An integer layer computes, in float32 with each step rounded,
//
//   value = float(bias + sum((code - input_zero_point) * (weight - weight_zero_point))) * (extra_scale * scale)
//
// and then either the code of value + residual, passed through `table`, or clamp(value + offset + residual).
// A float layer computes clamp(bias + sum(x * weight) + residual) with fused multiply-adds in the filter's order.

#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <vector>

#include "quant_kernels/context.h"
#include "quant_kernels/geometry.h"

namespace quantize::kernels {

using CodeTable = std::array<uint8_t, 256>;

struct FloatClamp {
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
};

// The spans are read only while the layer is constructed. Per-channel spans have one value for each output channel;
// `bias` and `offset` may be empty.
struct LayerSpec {
  // The filter is [height, width, input channels, output channels]; for depthwise, output channel c reads input
  // channel c / multiplier and the filter is [height, width, output channels].
  int64_t filter_height = 1, filter_width = 1;
  int64_t input_channels = 1, output_channels = 1;
  // These decide how the weights are packed.
  int64_t row_stride = 1, column_stride = 1, row_dilation = 1, column_dilation = 1;

  std::span<const float> float_weights;  // If given, the layer is a float one and its bias is `offset`.
  std::span<const uint8_t> weights;
  int weight_zero_point = 128;
  int input_zero_point = 0;
  std::span<const int32_t> bias;
  std::span<const float> scale;

  std::optional<CodeRange> codes;  // Without it, the output and the residual are floats.
  CodeScale residual_scale;        // Its products must be exact in float32.
  std::optional<CodeTable> table;
  std::span<const float> offset;
  FloatClamp clamp;
};

struct LayerCall {
  ImageShape input_shape;
  Window window;  // Must agree with the spec.
  const void* input = nullptr;
  void* output = nullptr;
  int64_t output_pixel_stride = 0;  // In elements, to write into a wider tensor; 0 means dense.
  const void* residual = nullptr;   // Shaped as the output.
  // The extra scale: one for each output pixel, or for depthwise layers one for each image and output channel.
  const float* pixel_scale = nullptr;
  const float* channel_scale = nullptr;
};

// A layer with packed weights. Running changes nothing in it, so threads with their own contexts may share one.
class Layer {
 public:
  virtual ~Layer() = default;

  // The context must have the kernel set that the layer was packed for.
  virtual void Run(Context& context, const LayerCall& call) const = 0;

 protected:
  // The last panel has at least `fewest_vectors`, where it can borrow from the one before.
  Layer(const KernelSet& kernels, const LayerSpec& spec, int fewest_vectors, WeightStore& store);

  // Completes the epilogue, given the sum of each channel's weights as they multiply the converted codes.
  void FoldZeroPoint(const LayerSpec& spec, std::span<const int32_t> weight_sums, int64_t taps, WeightStore& store);

  Epilogue EpilogueAt(const LayerCall& call, int64_t pixel) const;
  void ApplyTable(const Epilogue& epilogue, int64_t pixels, Range channels) const;

  // Copies `rows` x `width` pixels of the padded image, in the form that the multiplier reads.
  const uint8_t* Stage(const LayerCall& call, const uint8_t* image, const Overlap& rows, int64_t width,
                       Buffer& staging) const;
  // One word of padding, in the form that the multiplier reads.
  int32_t PadWord() const;
  int64_t input_bytes() const { return is_float_ ? sizeof(float) : 1; }
  int64_t element_bytes() const { return kWordBytes / kernels_.depth; }

  const KernelSet& kernel_set_;
  const bool is_float_;
  const LayerKernels& kernels_;
  const int64_t channels_;
  const int input_zero_point_;
  std::vector<Panel> panels_;

 private:
  // Both return the end of what they write.
  uint8_t* Pad(uint8_t* to, int64_t elements) const;
  uint8_t* Convert(const uint8_t* from, int64_t elements, uint8_t* to) const;

  std::optional<CodeTable> table_;
  int32_t* bias_;
  Epilogue epilogue_;
};

// Any stride, dilation and padding; also dense layers. The layers keep their weights in `store`.
std::unique_ptr<Layer> PackConvolution(const KernelSet& kernels, const LayerSpec& spec, WeightStore& store);
std::unique_ptr<Layer> PackDepthwise(const KernelSet& kernels, const LayerSpec& spec, WeightStore& store);

}  // namespace quantize::kernels
