#include "quant_kernels/operators.h"

#include <algorithm>
#include <cstring>
#include <numeric>

namespace quantize::kernels {
namespace {

// Short rows are joined into runs of about this many elements, to fill the vectors.
constexpr int64_t kRunLength = 256;
constexpr int64_t kMappedBytes = 4096;

// Calls body(group, rows, scratch) for pieces of the matrices that together cover them.
void SplitRows(Context& context, Matrices shape, int64_t cycles,
               absl::FunctionRef<void(int64_t, Range, Scratch&)> body) {
  if (shape.elements() == 0) return;
  context.Split(shape.groups * shape.rows, cycles, [&](Range part, Scratch& scratch) {
    for (int64_t group = part.begin / shape.rows; group * shape.rows < part.end; ++group) {
      const int64_t first = group * shape.rows;
      body(group, {std::max<int64_t>(part.begin - first, 0), std::min(part.end - first, shape.rows)}, scratch);
    }
  });
}

const float* GroupFactors(Factors factors, int64_t group, int64_t columns) {
  return factors.values + (factors.by_group ? group * (factors.by_column ? columns : 1) : 0);
}

// How many rows to join so that they end on a whole vector.
int64_t RowsPerRun(int64_t rows, int64_t columns) {
  if (columns >= kRunLength) return 1;
  const int64_t whole = kCacheLine / std::gcd(columns, kCacheLine);
  return std::min(rows, RoundUp(DivideUp(kRunLength, columns), whole));
}

template <class T>
void Repeat(const T* row, int64_t columns, int64_t times, T* to) {
  for (int64_t i = 0; i < times; ++i) std::copy_n(row, columns, to + i * columns);
}

// Rows of a small power of two in length are copied without a call each.
template <int64_t kColumns = 1>
void SpreadRows(const uint8_t* from, int64_t rows, int64_t columns, uint8_t* to, int64_t stride) {
  constexpr bool kFixed = kColumns <= 32;
  if constexpr (kFixed) {
    if (columns != kColumns) return SpreadRows<2 * kColumns>(from, rows, columns, to, stride);
  }
  for (int64_t row = 0; row < rows; ++row)
    std::memcpy(to + row * stride, from + row * columns, kFixed ? kColumns : columns);
}

// An axis of a broadcast, with each operand's step along it.
struct Axis {
  int64_t size, a_step, b_step;
};

// Innermost first, with neighbours that broadcast alike merged; there are at least two.
std::vector<Axis> BroadcastAxes(std::span<const int64_t> a, std::span<const int64_t> b) {
  std::vector<Axis> axes;
  int64_t a_step = 1, b_step = 1;
  for (size_t i = a.size(); i-- > 0; a_step *= a[i], b_step *= b[i]) {
    const Axis axis = {a[i] == 1 ? b[i] : a[i], a[i] == 1 ? 0 : a_step, b[i] == 1 ? 0 : b_step};
    if (axis.size == 1) continue;
    if (!axes.empty() && (axes.back().a_step == 0) == (axis.a_step == 0) &&
        (axes.back().b_step == 0) == (axis.b_step == 0)) {
      axes.back().size *= axis.size;
    } else {
      axes.push_back(axis);
    }
  }
  while (axes.size() < 2) axes.push_back({1, 1, 1});
  return axes;
}

// An operand that is constant along the columns is spread over them first.
void SpreadColumns(CodeRows& operand, int64_t rows, int64_t columns, Buffer& buffer) {
  uint8_t* spread = buffer.Reserve(rows * columns);
  for (int64_t row = 0; row < rows; ++row)
    std::memset(spread + row * columns, operand.data[row * operand.stride], columns);
  operand = {spread, columns, operand.scale};
}

void RunBinary(Context& context, void (*kernel)(const BinaryArgs&), const Operand& a, const Operand& b, float factor,
               CodeRange range, uint8_t* output) {
  const std::vector<Axis> axes = BroadcastAxes(a.shape, b.shape);
  const Axis &columns = axes[0], &rows = axes[1];
  Matrices shape = {1, rows.size, columns.size};
  for (size_t i = 2; i < axes.size(); ++i) shape.groups *= axes[i].size;
  SplitRows(context, shape, shape.elements() / 6, [&](int64_t group, Range part, Scratch& scratch) {
    BinaryArgs args = {.a = {a.codes + part.begin * rows.a_step, rows.a_step, a.scale},
                       .b = {b.codes + part.begin * rows.b_step, rows.b_step, b.scale},
                       .rows = part.size(),
                       .columns = columns.size,
                       .product_scale = factor,
                       .range = range,
                       .output = output + (group * rows.size + part.begin) * columns.size};
    for (size_t i = 2; i < axes.size(); group /= axes[i++].size) {
      args.a.data += group % axes[i].size * axes[i].a_step;
      args.b.data += group % axes[i].size * axes[i].b_step;
    }
    if (columns.a_step == 0) SpreadColumns(args.a, args.rows, args.columns, scratch.staging);
    if (columns.b_step == 0) SpreadColumns(args.b, args.rows, args.columns, scratch.staging);
    kernel(args);
  });
}

template <class T>
void Pool(Context& context, void (*reduce)(const WindowArgs<T>&), const T* input, const ImageShape& shape,
          const Window& window, T pad, T* output) {
  constexpr T kLowest = std::is_integral_v<T> ? 0 : -std::numeric_limits<T>::infinity();
  const ImageShape pooled = window.OutputShape(shape, shape.channels);
  const int64_t row_stride = shape.width * shape.channels;
  const int64_t cycles = pooled.elements() * window.rows.size * window.columns.size * int64_t{sizeof(T)} / 32;
  SplitRows(context, {pooled.batch, pooled.height, pooled.width}, cycles, [&](int64_t image, Range part, Scratch&) {
    for (int64_t y = part.begin; y < part.end; ++y) {
      const Overlap rows(y * window.rows.stride - window.rows.pad_before, window.rows.size, shape.height);
      for (int64_t x = 0; x < pooled.width; ++x) {
        const Overlap columns(x * window.columns.stride - window.columns.pad_before, window.columns.size, shape.width);
        const bool padded = rows.inside < window.rows.size || columns.inside < window.columns.size;
        reduce({.input = input + (image * shape.height + rows.start) * row_stride + columns.start * shape.channels,
                .rows = rows.inside,
                .columns = columns.inside,
                .channels = shape.channels,
                .row_stride = row_stride,
                .floor = padded ? pad : kLowest,
                .output = output + ((image * pooled.height + y) * pooled.width + x) * shape.channels});
      }
    }
  });
}

// The baseline processors all have vectors of this size.
using Quad = float __attribute__((vector_size(16)));
using Square = std::array<Quad, 4>;

// The four values from `at` of each of four rows, transposed.
Square LoadColumns(const float* const* rows, int64_t at) {
  Square in;
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) std::memcpy(&in[i], rows[i] + at, sizeof(Quad));
  const auto zip = [](const Square& x) {
    return Square{__builtin_shufflevector(x[0], x[2], 0, 4, 1, 5), __builtin_shufflevector(x[0], x[2], 2, 6, 3, 7),
                  __builtin_shufflevector(x[1], x[3], 0, 4, 1, 5), __builtin_shufflevector(x[1], x[3], 2, 6, 3, 7)};
  };
  return zip(zip(in));
}

// In strips of a cache line, since a long column would fall into few sets of the cache.
void Transpose(const float* input, int64_t rows, int64_t columns, float* output) {
  constexpr int64_t kStrip = kCacheLine / sizeof(float);
  for (int64_t top = 0; top < rows; top += kStrip) {
    const int64_t height = std::min(kStrip, rows - top);
    std::array<const float*, kStrip> strip = {};
    for (int64_t y = 0; y < height; ++y) strip[y] = input + (top + y) * columns;
    int64_t x = 0;
    for (; height == kStrip && x + 4 <= columns; x += 4) {
#pragma GCC unroll 4
      for (int64_t y = 0; y < kStrip; y += 4) {
        const Square square = LoadColumns(&strip[y], x);
#pragma GCC unroll 4
        for (int i = 0; i < 4; ++i) std::memcpy(output + (x + i) * rows + top + y, &square[i], sizeof(Quad));
      }
    }
    for (; x < columns; ++x) {
      for (int64_t y = 0; y < height; ++y) output[x * rows + top + y] = strip[y][x];
    }
  }
}

}  // namespace

void QuantizeFloats(Context& context, const float* input, Matrices shape, Factors factors, CodeRange range,
                    uint8_t* output) {
  if (!factors.by_column) shape = {shape.groups, shape.rows * shape.columns, 1};
  SplitRows(context, shape, shape.elements() / 8, [&](int64_t group, Range rows, Scratch& scratch) {
    const float* scale = GroupFactors(factors, group, shape.columns);
    int64_t run = rows.size();
    if (factors.by_column) {
      run = RowsPerRun(rows.size(), shape.columns);
      scratch.floats.resize(run * shape.columns);
      Repeat(scale, shape.columns, run, scratch.floats.data());
      scale = scratch.floats.data();
    }
    for (int64_t row = rows.begin; row < rows.end; row += run) {
      const int64_t at = (group * shape.rows + row) * shape.columns;
      const int64_t count = std::min(run, rows.end - row) * shape.columns;
      context.kernels().quantize(input + at, count, scale, factors.by_column, range, output + at);
    }
  });
}

void DequantizeCodes(Context& context, const uint8_t* input, int64_t count, CodeScale scale, float* output) {
  context.Split(count, count / 8, [&](Range part, Scratch&) {
    context.kernels().dequantize(input + part.begin, part.size(), scale, output + part.begin);
  });
}

void FindPeaks(Context& context, const float* input, Matrices shape, bool magnitude, float floor, float* peaks) {
  std::fill_n(peaks, shape.groups * shape.columns, floor);
  if (shape.elements() == 0) return;
  const int64_t run = RowsPerRun(shape.rows, shape.columns);
  const int64_t width = run * shape.columns;
  context.Split(shape.groups, shape.elements() / 16, [&](Range groups, Scratch& scratch) {
    for (int64_t group = groups.begin; group < groups.end; ++group) {
      const float* x = input + group * shape.rows * shape.columns;
      std::vector<float>& partial = scratch.floats;
      partial.assign(width, floor);
      // A few runs at a time, since the kernel walks down each strip of columns in turn.
      for (int64_t i = 0, runs = shape.rows / run; i < runs; i += 8) {
        context.kernels().peak_columns(x + i * width, std::min<int64_t>(8, runs - i), width, magnitude, partial.data());
      }
      const int64_t rest = shape.rows % run;
      context.kernels().peak_columns(x + (shape.rows - rest) * shape.columns, 1, rest * shape.columns, magnitude,
                                     partial.data());
      context.kernels().peak_columns(partial.data(), run, shape.columns, false, peaks + group * shape.columns);
    }
  });
}

void SumRows(Context& context, const uint8_t* input, int zero_point, Matrices shape, Factors factors, CodeRange range,
             uint8_t* output) {
  context.Split(shape.groups, shape.elements() / 16, [&](Range groups, Scratch& scratch) {
    scratch.floats.resize(shape.columns);
    for (int64_t group = groups.begin; group < groups.end; ++group) {
      const CodeRows rows = {input + group * shape.rows * shape.columns, shape.columns, {zero_point}};
      context.kernels().sum_columns(rows, shape.rows, shape.columns, scratch.floats.data());
      context.kernels().quantize(scratch.floats.data(), shape.columns, GroupFactors(factors, group, shape.columns),
                                 factors.by_column, range, output + group * shape.columns);
    }
  });
}

void MapCodes(Context& context, const uint8_t* input, int64_t rows, int64_t columns, const CodeTable* table,
              uint8_t* output, int64_t output_stride) {
  if (columns == 0) return;
  context.Split(rows, rows * columns / 32, [&](Range part, Scratch& scratch) {
    const bool dense = output_stride == columns;
    const int64_t run = dense ? part.size() : DivideUp(kMappedBytes, columns);
    for (int64_t row = part.begin; row < part.end; row += run) {
      const int64_t count = std::min(run, part.end - row);
      const uint8_t* from = input + row * columns;
      uint8_t* to = output + row * output_stride;
      if (table != nullptr) {
        uint8_t* mapped = dense ? to : scratch.staging.Reserve(count * columns);
        context.kernels().lookup(from, count * columns, table->data(), mapped);
        from = mapped;
      }
      if (!dense) {
        SpreadRows(from, count, columns, to, output_stride);
      } else if (from != to) {
        std::memcpy(to, from, count * columns);
      }
    }
  });
}

CodeTable RescalingTable(CodeScale scale, float factor, CodeRange range) {
  CodeTable table;
  std::iota(table.begin(), table.end(), 0);
  std::array<float, 256> values;
  kScalarKernels.dequantize(table.data(), table.size(), scale, values.data());
  kScalarKernels.quantize(values.data(), values.size(), &factor, false, range, table.data());
  return table;
}

void AddCodes(Context& context, const Operand& a, const Operand& b, CodeRange range, uint8_t* output) {
  RunBinary(context, context.kernels().add, a, b, 1, range, output);
}

void MultiplyCodes(Context& context, const Operand& a, const Operand& b, float factor, CodeRange range,
                   uint8_t* output) {
  RunBinary(context, context.kernels().multiply, a, b, factor, range, output);
}

void MaxPool(Context& context, const uint8_t* input, const ImageShape& shape, const Window& window, uint8_t pad_code,
             uint8_t* output) {
  Pool(context, context.kernels().max_window, input, shape, window, pad_code, output);
}

void MaxPool(Context& context, const float* input, const ImageShape& shape, const Window& window, float pad_value,
             float* output) {
  Pool(context, context.kernels().max_float_window, input, shape, window, pad_value, output);
}

void AverageRows(Context& context, const float* input, Matrices shape, float* output) {
  if (shape.columns > 1) {
    return Pool(context, context.kernels().mean_float_window_in_double, input,
                {shape.groups, shape.rows, 1, shape.columns}, {.rows = {shape.rows}}, 0.0f, output);
  }
  context.Split(shape.groups, shape.elements() / 8, [&](Range part, Scratch&) {
    for (int64_t group = part.begin; group < part.end; ++group) {
      const double sum = context.kernels().sum_floats(input + group * shape.rows, shape.rows);
      output[group] = static_cast<float>(sum / static_cast<double>(shape.rows));
    }
  });
}

void Softmax(Context& context, const float* input, int64_t rows, int64_t columns, float* output) {
  if (columns == 0) return;
  context.Split(rows, 3 * rows * columns, [&](Range part, Scratch&) {
    for (int64_t row = part.begin; row < part.end; ++row) {
      context.kernels().shifted_exponentials(input + row * columns, columns, output + row * columns);
    }
    for (float* powers = output + part.begin * columns; powers < output + part.end * columns; powers += columns) {
      const auto sum = static_cast<float>(context.kernels().sum_floats(powers, columns));
      context.kernels().combine(FloatOp::kDivide, powers, &sum, false, columns, powers);
    }
  });
}

void AveragePool(Context& context, const float* input, const ImageShape& shape, const Window& window, float* output) {
  Pool(context, context.kernels().mean_float_window, input, shape, window, 0.0f, output);
}

void MultiplyMatrices(Context& context, const float* a, Matrices a_shape, const float* b, int64_t columns,
                      bool transposed, float* output) {
  const int64_t depth = a_shape.columns, size = depth * columns;
  for (int64_t group = 0; group < a_shape.groups; ++group) {
    const float* weights = b + group * size;
    if (transposed) {
      auto* upright = reinterpret_cast<float*>(context.shared_buffer().Reserve(size * int64_t{sizeof(float)}));
      Transpose(weights, columns, depth, upright);
      weights = upright;
    }
    context.shared_weights().Clear();
    const LayerSpec spec = {
        .input_channels = depth, .output_channels = columns, .float_weights = std::span(weights, size)};
    PackConvolution(context.kernels(), spec, context.shared_weights())
        ->Run(context, {.input_shape = {a_shape.rows, 1, 1, depth},
                        .input = a + group * a_shape.rows * depth,
                        .output = output + group * a_shape.rows * columns});
  }
}

void PadImages(Context& context, const uint8_t* input, const ImageShape& shape, const Window& window, uint8_t pad_code,
               uint8_t* output) {
  const int64_t height = shape.height + window.rows.pad_before + window.rows.pad_after;
  const int64_t row_bytes = (shape.width + window.columns.pad_before + window.columns.pad_after) * shape.channels;
  const int64_t input_row_bytes = shape.width * shape.channels;
  const Matrices padded = {shape.batch, height, row_bytes};
  SplitRows(context, padded, padded.elements() / 32, [&](int64_t image, Range part, Scratch&) {
    for (int64_t y = part.begin; y < part.end; ++y) {
      uint8_t* row = output + (image * height + y) * row_bytes;
      std::memset(row, pad_code, row_bytes);
      const int64_t source = y - window.rows.pad_before;
      if (source < 0 || source >= shape.height) continue;
      std::copy_n(input + (image * shape.height + source) * input_row_bytes, input_row_bytes,
                  row + window.columns.pad_before * shape.channels);
    }
  });
}

}  // namespace quantize::kernels
