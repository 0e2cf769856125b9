#pragma once

// One panel of channels over a few output rows. Interleaving input rows lets the dot product take several taps of a
// channel at once, and neighbouring output rows share the interleaved data.

#include "quant_kernels/micro/tile.h"

namespace quantize::kernels {

template <class V>
class Depthwise {
 public:
  static constexpr bool kFavoursResidual = false;

  static void Run(const DepthwiseArgs& args) {
    Stage(args);
    const int64_t tiled = TiledPixels<Isa, kRows>(args.output_columns);
    if (tiled > 0) {
      constexpr int kWide = Isa::kSharesColumns ? 5 : 1;
      args.adjacent_taps == kWide ? RunTiles<kRows, kWide>(args, 0, tiled) : RunTiles<kRows, 1>(args, 0, tiled);
    }
    if (tiled < args.output_columns) RunTiles<1, 1>(args, tiled, args.output_columns);
  }

 private:
  using Isa = typename V::Isa;
  using Ints = typename Isa::Ints;
  static constexpr int kVectors = V::kVectors;
  static constexpr int kRows = Isa::DepthwiseRows(kVectors);
  static constexpr int kColumnBytes = kVectors * Isa::kBytes;
  static constexpr int kInputBytes = V::kFloat ? sizeof(float) : 1;
  static constexpr int kDepth = V::kFloat ? 1 : kWordBytes / sizeof(typename Isa::Element);

  QUANTIZE_INLINE static uint8_t* Fill(uint8_t* to, int64_t columns, int32_t word) {
    for (int64_t i = 0; i < columns * kVectors; ++i, to += Isa::kBytes) Isa::Store(to, Ints{} + word);
    return to;
  }

  QUANTIZE_INLINE static void CopyFloats(const uint8_t* from, int channels, uint8_t* to) {
    QUANTIZE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const int bytes = v + 1 < kVectors ? Isa::kBytes : channels * kWordBytes - v * Isa::kBytes;
      Isa::Store(to + v * Isa::kBytes, Isa::LoadFirst(from + v * Isa::kBytes, bytes));
    }
  }

  QUANTIZE_INLINE static void Stage(const DepthwiseArgs& args) {
    const int channels = args.panel.channels;
    const int64_t stride = args.input_stride;
    const int64_t end = args.input_columns * stride;
    uint8_t* to = args.staging;
    for (int group = 0; group < args.groups; ++group) {
      const uint8_t* rows[kDepth];
      QUANTIZE_UNROLL
      for (int r = 0; r < kDepth; ++r) rows[r] = args.rows[group * kDepth + r] + args.panel.first * kInputBytes;
      to = Fill(to, args.pad_before, args.pad_word);
      for (int64_t at = 0; at < end; at += stride, to += kColumnBytes) {
        if constexpr (V::kFloat) {
          CopyFloats(rows[0] + at, channels, to);
        } else {
          Isa::template Interleave<kVectors>(rows, at, channels, to);
        }
      }
      to = Fill(to, args.pad_after, args.pad_word);
    }
  }

  template <int kHeight, int kAdjacent>
  [[gnu::noinline]] static void RunTiles(const DepthwiseArgs& args, int64_t begin, int64_t end) {
    // Copies, since a store of codes could alias anything behind a pointer.
    const Epilogue epilogue = args.epilogue;
    const Panel panel = args.panel;
    const int64_t step = args.column_step * kColumnBytes;
    const int64_t taps = args.taps;
    for (int row = 0; row < args.output_rows; ++row) {
      const int64_t* tap_columns = args.tap_columns + row * taps;
      for (int64_t next = begin; next < end; next += kHeight) {
        const int64_t column = Isa::Min(next, end - kHeight);
        const uint8_t* input = args.staging + column * step;
        const uint8_t* weights = args.weights + row * taps * kColumnBytes;
        Tile<V, kHeight> tile(epilogue, panel);
        int64_t tap = 0;
        do {
          const uint8_t* x = input + tap_columns[tap] * kColumnBytes;
          if constexpr (kAdjacent == 1) {
            Step(tile, x, step, weights + tap * kColumnBytes);
          } else {
            StepAdjacent<3>(tile, x, weights + tap * kColumnBytes);
            StepAdjacent<kAdjacent - 3>(tile, x + 3 * kColumnBytes, weights + (tap + 3) * kColumnBytes);
          }
          tap += kAdjacent;
        } while (tap < taps);
        tile.Store(row * args.output_width + column);
      }
    }
  }

  // Neighbouring taps of neighbouring pixels read the same columns, so each is loaded once.
  template <int kTaps, int kHeight>
  QUANTIZE_INLINE static void StepAdjacent(Tile<V, kHeight>& tile, const uint8_t* x, const uint8_t* weights) {
    QUANTIZE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const auto load = [&](const uint8_t* from, int column) {
        return Isa::Opaque(Isa::template Load<Ints>(from + column * kColumnBytes + v * Isa::kBytes));
      };
      Ints w[kTaps];
      QUANTIZE_UNROLL
      for (int tap = 0; tap < kTaps; ++tap) w[tap] = load(weights, tap);
      QUANTIZE_UNROLL
      for (int column = 0; column < kHeight + kTaps - 1; ++column) {
        const Ints words = load(x, column);
        QUANTIZE_UNROLL
        for (int tap = 0; tap < kTaps; ++tap) {
          if (column >= tap && column - tap < kHeight) tile.MultiplyAdd(column - tap, v, words, w[tap]);
        }
      }
    }
  }

  template <int kHeight>
  QUANTIZE_INLINE static void Step(Tile<V, kHeight>& tile, const uint8_t* x, int64_t step, const uint8_t* weights) {
    const uint8_t* columns[kHeight];
    QUANTIZE_UNROLL
    for (int r = 0; r < kHeight; ++r) columns[r] = Isa::OpaquePointer(r == 0 ? x : columns[r - 1] + step);
    QUANTIZE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const auto w = Isa::template Load<Ints>(weights + v * Isa::kBytes);
      QUANTIZE_UNROLL
      for (int r = 0; r < kHeight; ++r) {
        tile.MultiplyAdd(r, v, Isa::template Load<Ints>(columns[r] + v * Isa::kBytes), w);
      }
    }
  }
};

}  // namespace quantize::kernels
