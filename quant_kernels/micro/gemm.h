#pragma once

// Windows of the input times one panel of packed weights.

#include "quant_kernels/micro/tile.h"

namespace quantize::kernels {

template <class V>
class Gemm {
 public:
  static constexpr bool kFavoursResidual = true;

  static void Run(const GemmArgs& args) {
    const int64_t pixels = args.patches.pixels;
    const int64_t steps = (pixels + kRows - 1) / kRows * args.patches.segment_count * args.patches.segment_words;
    Prefetcher prefetcher = {reinterpret_cast<uintptr_t>(args.upcoming),
                             Isa::template Min<int64_t>((args.upcoming_bytes + steps - 1) / steps, 64)};
    int64_t tiled = TiledPixels<Isa, kRows>(pixels);
    int64_t tall = tiled;
    if constexpr (kRows > 2 && 2 * kVectors > Isa::kPanelVectors) {
      // Tiles of two heights cover most pixel counts exactly.
      const int64_t in_short_tiles = (kRows - pixels % kRows) % kRows * (kRows - 1);
      if (in_short_tiles <= pixels) {
        tiled = pixels;
        tall = pixels - in_short_tiles;
      }
      if (tall < tiled) RunTiles<kRows - 1>(args, tall, tiled, prefetcher);
    }
    if (tall > 0) RunTiles<kRows>(args, 0, tall, prefetcher);
    if (tiled < pixels) RunTiles<1>(args, tiled, pixels, prefetcher);
  }

 private:
  using Isa = typename V::Isa;
  using Ints = typename Isa::Ints;
  static constexpr int kVectors = V::kVectors;
  static constexpr int kRows = Isa::GemmRows(kVectors);

  // Spreads the fetch of the upcoming weights evenly over the arithmetic.
  struct Prefetcher {
    uintptr_t address;
    int64_t step;
  };

  // Each tile reads the arguments anew, since there are not enough registers to keep them in.
  template <int kHeight>
  [[gnu::noinline]] static void RunTiles(const GemmArgs& args, int64_t begin, int64_t end, Prefetcher& prefetcher) {
    const Patches& patches = args.patches;
    for (int64_t next = begin; next < end; next += kHeight) {
      const int64_t pixel = Isa::Min(next, end - kHeight);
      Tile<V, kHeight> tile(args.epilogue, args.panel);
      const uint8_t* rows[kHeight];
      QUANTIZE_UNROLL
      for (int r = 0; r < kHeight; ++r) rows[r] = patches.input + patches.pixel_offsets[pixel + r];
      const uint8_t* weights = args.weights;
      uintptr_t ahead = prefetcher.address;
      int64_t segment = 0;
      do {
        int64_t at = patches.segment_offsets[segment];
        const int64_t stop = at + patches.segment_words * kWordBytes;
        do {
          Step(tile, rows, at, weights);
          __builtin_prefetch(reinterpret_cast<const void*>(ahead), 0, 2);
          ahead += prefetcher.step;
          weights += kVectors * Isa::kBytes;
          at += kWordBytes;
        } while (at != stop);
      } while (++segment < patches.segment_count);
      prefetcher.address = ahead;
      tile.Store(pixel);
    }
  }

  template <int kHeight>
  QUANTIZE_INLINE static void Step(Tile<V, kHeight>& tile, const uint8_t* const* rows, int64_t at,
                                   const uint8_t* weights) {
    Ints w[kVectors];
    QUANTIZE_UNROLL
    for (int v = 0; v < kVectors; ++v) w[v] = Isa::Opaque(Isa::template Load<Ints>(weights + v * Isa::kBytes));
    QUANTIZE_UNROLL
    for (int r = 0; r < kHeight; ++r) {
      const Ints x = Ints{} + Isa::template Load<int32_t>(rows[r] + at);
      QUANTIZE_UNROLL
      for (int v = 0; v < kVectors; ++v) tile.MultiplyAdd(r, v, x, w[v]);
    }
  }
};

template <class Isa>
void ConvertCodes(const uint8_t* __restrict codes, int64_t count, uint8_t* __restrict elements) {
  using Element = typename Isa::Element;
  for (int64_t i = 0; i < count; ++i) {
    Isa::Store(elements + i * sizeof(Element), static_cast<Element>(codes[i] - Isa::kCodeOffset));
  }
}

template <class Isa>
void SumPatches(const Patches& patches, int64_t segment_length, int32_t factor, int32_t* sums) {
  using Ints = typename Isa::Ints;
  constexpr int kElementBytes = sizeof(typename Isa::Element);
  const Ints ones = Ints{} + (kElementBytes == 1 ? 0x01010101 : 0x00010001);
  const int64_t bytes = segment_length * kElementBytes;
  for (int64_t pixel = 0; pixel < patches.pixels; ++pixel) {
    Ints lanes = {};
    for (int64_t segment = 0; segment < patches.segment_count; ++segment) {
      const uint8_t* x = patches.input + patches.pixel_offsets[pixel] + patches.segment_offsets[segment];
      for (int64_t i = 0; i < bytes; i += Isa::kBytes) {
        lanes = Isa::Dot(lanes, Ints(Isa::LoadFirst(x + i, Isa::template Min<int64_t>(bytes - i, Isa::kBytes))), ones);
      }
    }
    uint32_t sum = 0;
    for (int lane = 0; lane < Isa::kLanes; ++lane) sum += lanes[lane];
    sums[pixel] = static_cast<int32_t>(sum * factor);
  }
}

}  // namespace quantize::kernels
