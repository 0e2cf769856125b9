#pragma once

// Operators without weights. Tensors are dense and row-major; outputs do not overlap inputs.

#include <cstdint>
#include <span>

#include "quant_kernels/context.h"
#include "quant_kernels/geometry.h"
#include "quant_kernels/layer.h"

namespace quantize::kernels {

// `groups` matrices of `rows` x `columns`.
struct Matrices {
  int64_t groups = 1, rows = 1, columns = 1;
  int64_t elements() const { return groups * rows * columns; }
};

// Factors for Matrices: one in all, or one for each group, for each column, or for both.
struct Factors {
  const float* values;
  bool by_group = false;
  bool by_column = false;
};

// The codes of input * factor.
void QuantizeFloats(Context& context, const float* input, Matrices shape, Factors factors, CodeRange range,
                    uint8_t* output);

void DequantizeCodes(Context& context, const uint8_t* input, int64_t count, CodeScale scale, float* output);

// For each group and column, the largest of `floor` and the values, or their magnitudes, in its rows.
void FindPeaks(Context& context, const float* input, Matrices shape, bool magnitude, float floor, float* peaks);

// For each group and column, the code of factor * the sum of (code - zero_point) over the rows: at most 65,793 of them.
void SumRows(Context& context, const uint8_t* input, int zero_point, Matrices shape, Factors factors, CodeRange range,
             uint8_t* output);

// Copies rows of `columns` codes to rows `output_stride` apart, through `table` if there is one. This makes unary
// functions, rescaling and each part of a concatenation.
void MapCodes(Context& context, const uint8_t* input, int64_t rows, int64_t columns, const CodeTable* table,
              uint8_t* output, int64_t output_stride);

// The table that gives the code of (code - zero_point) * scale * factor.
CodeTable RescalingTable(CodeScale scale, float factor, CodeRange range);

struct Operand {
  const uint8_t* codes;
  std::span<const int64_t> shape;  // Of the other operand's rank; each axis matches it, or one of the two is 1.
  CodeScale scale;
};

// The codes of a + b, each scaled.
void AddCodes(Context& context, const Operand& a, const Operand& b, CodeRange range, uint8_t* output);

// The codes of a * b * factor; the operands' scales are ignored.
void MultiplyCodes(Context& context, const Operand& a, const Operand& b, float factor, CodeRange range,
                   uint8_t* output);

// The window has no dilation. Padding holds `pad_code`; 0 makes it count for nothing.
void MaxPool(Context& context, const uint8_t* input, const ImageShape& shape, const Window& window, uint8_t pad_code,
             uint8_t* output);

// The same for floats, where minus infinity counts for nothing.
void MaxPool(Context& context, const float* input, const ImageShape& shape, const Window& window, float pad_value,
             float* output);

// For each group and column, the mean of its rows, summed in order in double precision.
void AverageRows(Context& context, const float* input, Matrices shape, float* output);

// Along each row, with the powers summed in order in double precision.
void Softmax(Context& context, const float* input, int64_t rows, int64_t columns, float* output);

// The mean of what each window holds of the image.
void AveragePool(Context& context, const float* input, const ImageShape& shape, const Window& window, float* output);

// Multiplies each matrix of `a` by its matrix of `b`, which gives `columns` columns and may be stored transposed.
void MultiplyMatrices(Context& context, const float* a, Matrices a_shape, const float* b, int64_t columns,
                      bool transposed, float* output);

// Surrounds each image with the window's padding.
void PadImages(Context& context, const uint8_t* input, const ImageShape& shape, const Window& window, uint8_t pad_code,
               uint8_t* output);

}  // namespace quantize::kernels
