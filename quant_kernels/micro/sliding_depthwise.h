#pragma once

// The 3x3 depthwise layer without staging: the weights and the window's three columns stay in registers while the
// window slides along a row. A vector holds a panel's codes, or for narrow panels those of several output rows.
//
// The cheap shuffles work within 128-bit parts of a vector, so here channels are in the order that those leave them
// in. The `Isa::LaneOrder` traits add:
//   Reorder(vectors)                          four vectors of per-channel values, from natural order to this one
//   LoadPieces<n>(rows, step, offset, count)  `count` codes from each of n rows, `step` apart in `rows`
//   Unpack(a, b, c, words)                    four vectors of words, each with a channel's three codes
//   Pack(a, b, c, d, z)                       back to codes in natural order

#include "quant_kernels/micro/tile.h"

namespace quantize::kernels {

template <class V>
class SlidingDepthwise {
 public:
  static constexpr bool kFavoursResidual = false;

  static void Run(const DepthwiseArgs& args) {
    if constexpr (V::kFinish == Finish::kPlainCodes || V::kFinish == Finish::kCodes) {
      args.column_step == 1 ? RunRows<1>(args) : RunRows<2>(args);
    }
  }

 private:
  using Isa = typename V::Isa::LaneOrder;
  using Ints = typename Isa::Ints;
  using Floats = typename Isa::Floats;
  static constexpr int kVectors = V::kVectors;
  static constexpr int kPieces = 4 / kVectors;
  static constexpr bool kRaised = V::kFinish == Finish::kPlainCodes;

  struct Quad {
    Ints v[4];
  };

  QUANTIZE_INLINE static Quad LoadChannels(const void* values) {
    Quad quad;
    QUANTIZE_UNROLL
    for (int v = 0; v < 4; ++v) {
      quad.v[v] = Isa::template Load<Ints>(static_cast<const uint8_t*>(values) + v % kVectors * Isa::kBytes);
    }
    Isa::Reorder(quad.v);
    return quad;
  }

  QUANTIZE_INLINE static void MultiplyAdd(Quad& sums, const Quad& column, const Quad& weights) {
    QUANTIZE_UNROLL
    for (int v = 0; v < 4; ++v) sums.v[v] = Isa::Dot(sums.v[v], column.v[v], weights.v[v]);
  }

  // Hands out the columns of three input rows from left to right, padding included.
  template <int kStride>
  class Columns {
   public:
    QUANTIZE_INLINE Columns(const DepthwiseArgs& args, int output_row)
        : stride_(args.input_stride),
          at_(-args.pad_before * stride_),
          end_(args.input_columns * stride_),
          channels_(args.panel.channels),
          pad_word_(&args.pad_word) {
      QUANTIZE_UNROLL
      for (int r = 0; r < kRowCount; ++r) rows_[r] = args.rows[output_row * kStride + r] + args.panel.first;
    }

    QUANTIZE_INLINE Quad Next() {
      typename Isa::Bytes codes[3];
      if (__builtin_expect(static_cast<uint64_t>(at_) < static_cast<uint64_t>(end_), 1)) {
        QUANTIZE_UNROLL
        for (int r = 0; r < 3; ++r) codes[r] = Isa::template LoadPieces<kPieces>(rows_ + r, kStride, at_, channels_);
      } else {
        codes[0] = codes[1] = codes[2] = typename Isa::Bytes(Ints{} + *Isa::OpaquePointer(pad_word_));
      }
      at_ += stride_;
      Quad words;
      Isa::Unpack(codes[0], codes[1], codes[2], words.v);
      return words;
    }

   private:
    static constexpr int kRowCount = (kPieces - 1) * kStride + 3;
    const uint8_t* rows_[kRowCount];
    int64_t stride_, at_, end_;
    int channels_;
    const int32_t* pad_word_;
  };

  template <int kStride>
  [[gnu::noinline]] static void RunRows(const DepthwiseArgs& args) {
    const Epilogue e = args.epilogue;
    const Panel panel = args.panel;
    const Quad bias = LoadChannels((kRaised ? e.raised_bias : e.bias) + panel.first);
    const Quad scales = LoadChannels(e.scale + panel.first),
               offsets = kRaised ? LoadChannels(e.offset + panel.first) : Quad{};
    constexpr int kTapBytes = kVectors * Isa::kBytes;
    const Quad weights[3] = {LoadChannels(args.weights), LoadChannels(args.weights + kTapBytes),
                             LoadChannels(args.weights + 2 * kTapBytes)};
    const CodeRounder<Isa> round(e.range);
    const int64_t row_bytes = args.output_width * e.output_stride;
    for (int row = 0; row < args.output_rows; row += kPieces) {
      const int rows_left = args.output_rows - row;
      Columns<kStride> columns(args, row);
      Quad left = columns.Next(), middle = kStride == 1 ? columns.Next() : left;
      uint8_t* output = e.output + row * row_bytes + panel.first;
      // Moves the window by a pixel. The column that enters takes the registers of the one that leaves.
      const auto slide = [&](Quad& oldest, Quad& newer) __attribute__((always_inline)) {
        Quad sums = bias;
        MultiplyAdd(sums, oldest, weights[0]);
        if (kStride == 2) newer = columns.Next();
        MultiplyAdd(sums, newer, weights[1]);
        oldest = columns.Next();
        MultiplyAdd(sums, oldest, weights[2]);

        Floats values[4];
        QUANTIZE_UNROLL
        for (int v = 0; v < 4; ++v) {
          values[v] = kRaised ? Isa::Fma(Floats(sums.v[v]), Floats(scales.v[v]), Floats(offsets.v[v]))
                              : Isa::ToFloats(sums.v[v]) * Floats(scales.v[v]);
        }
        const auto codes = round.template Round<V::kFinish>(values);
        QUANTIZE_UNROLL
        for (int i = 0; i < kPieces; ++i) {
          if (i == 0 || i < rows_left) {
            Isa::template StoreFirst<Isa::kBytes / kPieces>(output + i * row_bytes, codes, panel.channels, i);
          }
        }
        output += e.output_stride;
      };
      for (int64_t x = args.output_columns; x > 0; --x) {
        slide(left, middle);
        if (kStride == 2) continue;
        if (--x == 0) break;
        slide(middle, left);
      }
    }
  }
};

}  // namespace quantize::kernels
