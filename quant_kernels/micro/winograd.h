#pragma once

// The transforms of Winograd's F(2x2, 3x3), on widened codes. See winograd.cc.

#include "quant_kernels/micro/gemm.h"

namespace quantize::kernels {

template <class Isa>
void TransformBlock(const uint8_t* input, int64_t row_bytes, int64_t pixel_bytes, uint8_t* terms, int64_t term_bytes) {
  using Shorts = typename VectorOf<int16_t, Isa::kBytes>::Type;
  for (int64_t at = 0; at < pixel_bytes; at += Isa::kBytes) {
    Shorts rows[4][4];
    const uint8_t* from = input + at;
    QUANTIZE_UNROLL
    for (int y = 0; y < 4; ++y, from += row_bytes) {
      const auto d = [&](int x) { return Isa::template Load<Shorts>(from + x * pixel_bytes); };
      rows[y][0] = d(0) - d(2);
      rows[y][1] = d(1) + d(2);
      rows[y][2] = d(2) - d(1);
      rows[y][3] = d(1) - d(3);
    }
    uint8_t* to = terms + at;
    QUANTIZE_UNROLL
    for (int x = 0; x < 4; ++x) {
      const Shorts column[4] = {rows[0][x] - rows[2][x], rows[1][x] + rows[2][x], rows[2][x] - rows[1][x],
                                rows[1][x] - rows[3][x]};
      QUANTIZE_UNROLL
      for (int y = 0; y < 4; ++y, to += term_bytes) Isa::Store(to, column[y]);
    }
  }
}

template <class Isa, int kVectors = Isa::kPanelVectors>
void MultiplyTerms(const GemmArgs& args) {
  if constexpr (kVectors > 1) {
    if (args.panel.vectors < kVectors) return MultiplyTerms<Isa, kVectors - 1>(args);
  }
  Gemm<Variant<Isa, false, kVectors, Finish::kSums>>::Run(args);
}

template <class V>
class FinishBlocks {
 public:
  static constexpr bool kFavoursResidual = false;

  static void Run(const BlockArgs& args) {
    const uint8_t* sums = args.sums;
    int64_t y = args.first / args.blocks_per_row * 2, x = args.first % args.blocks_per_row * 2;
    for (int64_t block = 0; block < args.count; ++block, sums += args.block_bytes) {
      Words pixels[4][kVectors];
      QUANTIZE_UNROLL
      for (int v = 0; v < kVectors; ++v) Combine(sums, v, pixels);
      for (int i = 0; i < 4; ++i) {
        if (y + i / 2 == args.rows || x + i % 2 == args.columns) continue;
        Tile<V, 1> tile(args.epilogue, args.panel);
        QUANTIZE_UNROLL
        for (int v = 0; v < kVectors; ++v) tile.Add(0, v, typename Isa::Ints(pixels[i][v]) >> 2);
        tile.Store((y + i / 2) * args.columns + x + i % 2);
      }
      x += 2;
      if (x < args.columns) continue;
      x = 0;
      y += 2;
    }
  }

 private:
  using Isa = typename V::Isa;
  using Words = typename Isa::Words;
  static constexpr int kVectors = V::kVectors;

  // Gives four times each pixel's sum. What lies between may wrap around.
  QUANTIZE_INLINE static void Combine(const uint8_t* sums, int v, Words (&pixels)[4][kVectors]) {
    Words rows[2][4];
    QUANTIZE_UNROLL
    for (int x = 0; x < 4; ++x) {
      const auto m = [&](int y) {
        return Isa::template Load<Words>(sums + ((4 * x + y) * kVectors + v) * Isa::kBytes);
      };
      rows[0][x] = m(0) + m(1) + m(2);
      rows[1][x] = m(1) - m(2) - m(3);
    }
    QUANTIZE_UNROLL
    for (int64_t y = 0; y < 2; ++y) {
      pixels[2 * y][v] = rows[y][0] + rows[y][1] + rows[y][2];
      pixels[2 * y + 1][v] = rows[y][1] - rows[y][2] - rows[y][3];
    }
  }
};

}  // namespace quantize::kernels
