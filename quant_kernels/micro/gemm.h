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
    if (tall > 0) RunTallTiles(args, tall, prefetcher);
    if (tiled < pixels) RunTiles<1>(args, tiled, pixels, prefetcher);
  }

 private:
  using Isa = typename V::Isa;
  using Ints = typename Isa::Ints;
  static constexpr int kVectors = V::kVectors;
  static constexpr int kRows = Isa::GemmRows(kVectors);

  static constexpr int kStoringSteps = 3;
  // Overlapped tiles are half as tall, which pays only from so many words in a window, up to so many vectors of
  // weights.
  static constexpr int kFewestOverlapped = 12, kMostOverlapped = 256;

  // Spreads the fetch of the upcoming weights evenly over the arithmetic.
  struct Prefetcher {
    uintptr_t address;
    int64_t step;
  };

  // Walks the windows of a tile's pixels, and the weights, a word at a time.
  template <int kHeight>
  class Cursor {
   public:
    QUANTIZE_INLINE Cursor(const GemmArgs& args, int64_t pixel) : patches_(args.patches), weights_(args.weights) {
      QUANTIZE_UNROLL
      for (int r = 0; r < kHeight; ++r) rows_[r] = patches_.input + patches_.pixel_offsets[pixel + r];
      Enter(0);
    }

    template <bool kRaised>
    QUANTIZE_INLINE void Step(Tile<V, kHeight, kRaised>& tile, Prefetcher& prefetcher) {
      Ints w[kVectors];
      QUANTIZE_UNROLL
      for (int v = 0; v < kVectors; ++v) w[v] = Isa::Opaque(Isa::template Load<Ints>(weights_ + v * Isa::kBytes));
      QUANTIZE_UNROLL
      for (int r = 0; r < kHeight; ++r) {
        const Ints x = Ints{} + Isa::template Load<int32_t>(rows_[r] + at_);
        QUANTIZE_UNROLL
        for (int v = 0; v < kVectors; ++v) tile.MultiplyAdd(r, v, x, w[v]);
      }
      __builtin_prefetch(reinterpret_cast<const void*>(prefetcher.address), 0, 2);
      prefetcher.address += prefetcher.step;
      weights_ += kVectors * Isa::kBytes;
      at_ += kWordBytes;
    }

    // Takes all the remaining steps. The first segment has at least one left.
    template <bool kRaised>
    QUANTIZE_INLINE void Finish(Tile<V, kHeight, kRaised>& tile, Prefetcher& prefetcher) {
      for (int64_t segment = 1;; ++segment) {
        do {
          Step(tile, prefetcher);
        } while (at_ != stop_);
        if (segment == patches_.segment_count) return;
        Enter(segment);
      }
    }

   private:
    QUANTIZE_INLINE void Enter(int64_t segment) {
      at_ = patches_.segment_offsets[segment];
      stop_ = at_ + patches_.segment_words * kWordBytes;
    }

    const Patches& patches_;
    const uint8_t* weights_;
    const uint8_t* rows_[kHeight];
    int64_t at_ = 0, stop_ = 0;
  };

  QUANTIZE_INLINE static void RunTallTiles(const GemmArgs& args, int64_t end, Prefetcher& prefetcher) {
    if constexpr (Isa::kOverlapsTiles && V::kFinish < Finish::kFullCodes) {
      const Patches& patches = args.patches;
      const int64_t words = patches.segment_count * patches.segment_words;
      if (patches.segment_words > kStoringSteps && words >= kFewestOverlapped && words * kVectors <= kMostOverlapped) {
        return RunOverlapped(args, end, prefetcher);
      }
    }
    RunTiles<kRows>(args, 0, end, prefetcher);
  }

  // Requantization leaves the multipliers idle, which counts when windows are short. Here each tile is stored during
  // the first steps of the next.
  [[gnu::noinline]] static void RunOverlapped(const GemmArgs& args, int64_t end, Prefetcher& prefetcher) {
    constexpr int kHeight = kVectors == 1 ? 8 : 12 / kVectors;
    // Here conversions cost nothing, and the loads for raised sums would.
    using Half = Tile<V, kHeight, false>;
    // Copies, which the stores cannot be suspected of changing.
    const Epilogue epilogue = args.epilogue;
    const Panel panel = args.panel;
    Prefetcher ahead = {prefetcher.address, prefetcher.step * kHeight / kRows};
    Half previous(epilogue, panel);
    // The first tile has none before it, and so its own place is written twice.
    int64_t previous_pixel = 0;
    for (int64_t next = 0; next < end; next += kHeight) {
      const int64_t pixel = Isa::Min(next, end - kHeight);
      Half tile(epilogue, panel);
      Cursor<kHeight> cursor(args, pixel);
      QUANTIZE_UNROLL
      for (int step = 0; step < kStoringSteps; ++step) {
        constexpr int kPacks = kHeight / Half::kRowsPerPack;
        cursor.Step(tile, ahead);
        previous.Store(previous_pixel, step * kPacks / kStoringSteps * Half::kRowsPerPack,
                       (step + 1) * kPacks / kStoringSteps * Half::kRowsPerPack);
      }
      cursor.Finish(tile, ahead);
      previous.TakeSums(tile);
      previous_pixel = pixel;
    }
    previous.Store(previous_pixel);
    prefetcher.address = ahead.address;
  }

  // Each tile reads the arguments anew, since there are not enough registers to keep them in.
  template <int kHeight>
  [[gnu::noinline]] static void RunTiles(const GemmArgs& args, int64_t begin, int64_t end, Prefetcher& prefetcher) {
    for (int64_t next = begin; next < end; next += kHeight) {
      const int64_t pixel = Isa::Min(next, end - kHeight);
      Tile<V, kHeight> tile(args.epilogue, args.panel);
      Cursor<kHeight> cursor(args, pixel);
      Prefetcher ahead = prefetcher;
      cursor.Finish(tile, ahead);
      prefetcher.address = ahead.address;
      tile.Store(pixel);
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
