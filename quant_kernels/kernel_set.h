#pragma once

// The contract between operators and microkernels. Files built with an instruction set's flags include this header,
// so it holds plain data only: the linker could pick their copy of an inline function for every caller.

#include <cstdint>

namespace quantize::kernels {

// A word is the four bytes that one vector lane multiplies at a time: four codes, two widened codes or one float.
inline constexpr int kWordBytes = 4;

// code = clamp(rint(value) + zero_point, low, high), with ties to even.
struct CodeRange {
  int zero_point = 0;
  int low = 0;
  int high = 255;
};

// value = (code - zero_point) * scale.
struct CodeScale {
  int zero_point = 0;
  float scale = 1;
};

// From this float up to its double, the bits count whole numbers.
inline constexpr float kRaise = 0x1p23f;

// How accumulators become results, from the cheapest form to the most general. The first three take only values that
// are known to fit int32.
enum class Finish {
  // Zero point 0, and no clamp but saturation. Sums start from the bits of kRaise, so as floats they are kRaise + sum,
  // and
  // one fused multiply-add both converts and scales them. That is wrong only for sums whose codes saturate anyway.
  kPlainCodes,
  kCodes,
  kResidualCodes,
  kFullCodes,  // With any of pixel_bias, pixel_scale and residual.
  kFloats,
  kSums,  // The accumulators as they are, without a bias, and the panel's alone. Only for WinogradKernels.
};

// Pointers address the call's first pixel and channel 0; strides are bytes per pixel. Per-channel arrays are padded
// to whole vectors.
struct Epilogue {
  Finish finish;
  const int32_t* bias;         // The accumulators' first value; float bits in a float layer.
  const int32_t* raised_bias;  // In its place for kPlainCodes.
  const float* scale;
  const float* offset;  // For kPlainCodes, -kRaise * scale.
  const int32_t* pixel_bias;
  const float* pixel_scale;
  const uint8_t* residual;
  int64_t residual_stride;
  CodeScale residual_scale;
  CodeRange range;
  float low, high;
  uint8_t* output;
  int64_t output_stride;
};

// The windows of some output pixels. A window is `segment_count` runs of `segment_words` consecutive words.
struct Patches {
  const uint8_t* input;
  const int64_t* pixel_offsets;
  int64_t pixels;
  const int64_t* segment_offsets;
  int64_t segment_count;
  int64_t segment_words;
};

// A run of output channels that one register tile spans.
struct Panel {
  int64_t first;
  int channels;
  int vectors;
};

struct GemmArgs {
  Patches patches;
  Panel panel;
  const uint8_t* weights;  // [word][vector][lane]
  // The weights needed next, fetched into the cache meanwhile.
  const uint8_t* upcoming;
  int64_t upcoming_bytes;
  Epilogue epilogue;
};

// A few output rows of a depthwise layer. Input rows are first interleaved into `staging`, laid out
// [group][column][vector][lane], so that a word holds one channel of a group of consecutive rows.
struct DepthwiseArgs {
  const uint8_t* const* rows;  // groups * depth of them.
  int groups;
  int64_t input_stride;
  int64_t pad_before, input_columns, pad_after;
  int32_t pad_word;
  uint8_t* staging;
  int output_rows;
  int64_t output_columns;
  int64_t output_width;  // Pixels from one output row to the next.
  int64_t column_step;
  int64_t taps;
  int64_t adjacent_taps;       // The filter's width if stride and dilation are 1 along it, else 1.
  const int64_t* tap_columns;  // [output row][tap], counted from the start of `staging`.
  Panel panel;
  const uint8_t* weights;  // [output row][tap][vector][lane]
  Epilogue epilogue;
};

struct LayerKernels {
  int lanes;
  int panel_vectors;
  int depth;        // Elements in a word.
  int code_offset;  // What `convert` subtracts from a code.
  // Turns codes into the elements that the multiplier reads; null if it reads them as they are.
  void (*convert)(const uint8_t* codes, int64_t count, uint8_t* elements);
  void (*gemm)(const GemmArgs& args);
  void (*depthwise)(const DepthwiseArgs& args);
  // May be null. Only for a 3x3 filter of single bytes, with both strides 1 or both 2, no dilation and a finish before
  // kResidualCodes. It needs no staging, takes the first output row's weights for all, and reads `rows` for output rows
  // in multiples of four.
  void (*sliding_depthwise)(const DepthwiseArgs& args);
};

inline constexpr int kWinogradTerms = 16;

// Some blocks of 2x2 pixels, counted row by row through an output of `rows` x `columns`.
struct BlockArgs {
  const uint8_t* sums;  // [block][term][vector][lane]
  int64_t block_bytes;
  int64_t first, count;
  int64_t blocks_per_row, rows, columns;
  Panel panel;
  Epilogue epilogue;
};

// Null unless the multiplier takes 16-bit elements.
struct WinogradKernels {
  // Turns 4x4 pixels into the terms, column by column and `term_bytes` apart. A pixel is whole vectors.
  void (*transform)(const uint8_t* input, int64_t row_bytes, int64_t pixel_bytes, uint8_t* terms, int64_t term_bytes);
  void (*multiply)(const GemmArgs& args);
  void (*finish)(const BlockArgs& args);
};

// Rows of codes, `stride` bytes apart. A stride of 0 repeats one row.
struct CodeRows {
  const uint8_t* data;
  int64_t stride;
  CodeScale scale;
};

struct BinaryArgs {
  CodeRows a, b;
  int64_t rows, columns;
  float product_scale;
  CodeRange range;
  uint8_t* output;
};

// `rows` x `columns` pixels to reduce to one. A maximum is at least `floor`.
template <class T>
struct WindowArgs {
  const T* input;
  int64_t rows, columns, channels;
  int64_t row_stride;
  T floor;
  T* output;
};

// The bounds let a NaN in the first operand through.
enum class FloatOp { kAdd, kSubtract, kMultiply, kDivide, kSquaredDifference, kReplace, kAtLeast, kAtMost };

struct KernelSet {
  const char* name;
  LayerKernels integer;
  LayerKernels floating;
  WinogradKernels winograd;
  // sums[pixel] = factor * the sum of the first `segment_length` elements of each of the pixel's segments.
  void (*sum_patches)(const Patches& patches, int64_t segment_length, int32_t factor, int32_t* sums);
  void (*add)(const BinaryArgs& args);
  void (*multiply)(const BinaryArgs& args);
  void (*max_window)(const WindowArgs<uint8_t>& args);
  void (*max_float_window)(const WindowArgs<float>& args);
  void (*mean_float_window)(const WindowArgs<float>& args);
  void (*mean_float_window_in_double)(const WindowArgs<float>& args);
  // With `b_each`, there is a `b` for each `a`; otherwise one for all.
  void (*combine)(FloatOp op, const float* a, const float* b, bool b_each, int64_t count, float* output);
  // std::exp of each value minus the largest.
  void (*shifted_exponentials)(const float* input, int64_t count, float* output);
  double (*sum_floats)(const float* input, int64_t count);
  void (*sum_columns)(const CodeRows& input, int64_t rows, int64_t columns, float* sums);
  void (*peak_columns)(const float* input, int64_t rows, int64_t columns, bool magnitude, float* peaks);
  // Lowers `lows` and raises `highs` to hold each column. Returns false if a value is NaN or infinite.
  bool (*bound_columns)(const float* input, int64_t rows, int64_t columns, float* lows, float* highs);
  void (*lookup)(const uint8_t* input, int64_t count, const uint8_t* table, uint8_t* output);
  // With `scale_each`, there is a scale for each value; otherwise one for all.
  void (*quantize)(const float* input, int64_t count, const float* scale, bool scale_each, CodeRange range,
                   uint8_t* output);
  void (*dequantize)(const uint8_t* input, int64_t count, CodeScale scale, float* output);
};

extern const KernelSet kScalarKernels;
extern const KernelSet kAvx2Kernels;
extern const KernelSet kAvxVnniKernels;
extern const KernelSet kAvx512VnniKernels;
extern const KernelSet kNeonDotKernels;

}  // namespace quantize::kernels
