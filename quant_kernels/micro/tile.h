#pragma once

// A register tile of pixels by channels: its first value, its multiply-add and its way to memory. Convolutions and
// depthwise layers, integer and float, differ only in the operands that they feed it.

#include <type_traits>

#include "quant_kernels/micro/vectors.h"

namespace quantize::kernels {

// The choices that one instantiation of a layer's microkernel fixes.
template <class IsaTraits, bool kIsFloat, int kVectorCount, Finish kFinishKind>
struct Variant {
  using Isa = IsaTraits;
  static constexpr bool kFloat = kIsFloat;
  static constexpr int kVectors = kVectorCount;
  static constexpr Finish kFinish = kFinishKind;
};

// Runs Kernel<Variant>::Run for the panel width and the finish that `args` asks for. Only a kernel that
// favours residuals gets an instantiation for them alone.
template <template <class> class Kernel, class Isa, bool kFloat, class Args, int kVectors = Isa::kPanelVectors>
void RunVariant(const Args& args) {
  if constexpr (kVectors > 1) {
    if (args.panel.vectors < kVectors) return RunVariant<Kernel, Isa, kFloat, Args, kVectors - 1>(args);
  }
  if constexpr (!kFloat) {
    const Finish finish = args.epilogue.finish;
    if (finish == Finish::kPlainCodes) return Kernel<Variant<Isa, false, kVectors, Finish::kPlainCodes>>::Run(args);
    if (finish == Finish::kCodes) return Kernel<Variant<Isa, false, kVectors, Finish::kCodes>>::Run(args);
    if constexpr (Kernel<Variant<Isa, false, kVectors, Finish::kCodes>>::kFavoursResidual) {
      if (finish == Finish::kResidualCodes)
        return Kernel<Variant<Isa, false, kVectors, Finish::kResidualCodes>>::Run(args);
    }
    if (finish != Finish::kFloats) return Kernel<Variant<Isa, false, kVectors, Finish::kFullCodes>>::Run(args);
  }
  Kernel<Variant<Isa, kFloat, kVectors, Finish::kFloats>>::Run(args);
}

// Plain codes can also be made without raising the sums.
template <class V, int kRows, bool kRaised = V::kFinish == Finish::kPlainCodes>
class Tile {
 public:
  using Isa = typename V::Isa;
  using Ints = typename Isa::Ints;
  using Floats = typename Isa::Floats;
  using Sum = std::conditional_t<V::kFloat, Floats, Ints>;
  static constexpr int kVectors = V::kVectors;
  static constexpr int kLanes = Isa::kLanes;
  // Four vectors make one of codes, so narrow tiles pack several rows at once.
  static constexpr int kRowsPerPack = 4 / kVectors;

  QUANTIZE_INLINE Tile(const Epilogue& epilogue, const Panel& panel) : e_(epilogue), panel_(panel) {
    QUANTIZE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const auto bias = V::kFinish == Finish::kSums
                            ? Sum{}
                            : Isa::template Load<Sum>((kRaised ? e_.raised_bias : e_.bias) + Channel(v));
      QUANTIZE_UNROLL
      for (int r = 0; r < kRows; ++r) sums_[r][v] = Isa::Opaque(bias);
    }
  }

  QUANTIZE_INLINE void MultiplyAdd(int r, int v, Ints x, Ints weights) {
    if constexpr (V::kFloat) {
      sums_[r][v] = Isa::Fma(Floats(x), Floats(weights), sums_[r][v]);
    } else {
      sums_[r][v] = Isa::Dot(sums_[r][v], x, weights);
    }
  }

  QUANTIZE_INLINE void Add(int r, int v, Ints x) { sums_[r][v] = Isa::WrappingAdd(sums_[r][v], x); }

  QUANTIZE_INLINE void TakeSums(const Tile& other) {
    QUANTIZE_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i)
      sums_[i / kVectors][i % kVectors] = other.sums_[i / kVectors][i % kVectors];
  }

  // Codes may be stored in parts: the rows from `begin` up to `end`, which divide no pack.
  QUANTIZE_INLINE void Store(int64_t first_pixel, int begin = 0, int end = kRows) {
    constexpr bool kScales = !V::kFloat && V::kFinish != Finish::kSums;
    const float* own_scales = kScales ? Isa::OpaquePointer(e_.scale + panel_.first) : nullptr;
    const float* own_offsets = kRaised ? Isa::OpaquePointer(e_.offset + panel_.first) : nullptr;
    // The offsets of raised sums follow the scales.
    Floats scales[2 * kVectors];
    QUANTIZE_UNROLL
    for (int64_t v = 0; v < kVectors; ++v) {
      scales[v] = kScales ? LoadFloats(own_scales + v * kLanes) : Floats{};
      scales[kVectors + v] = kRaised ? LoadFloats(own_offsets + v * kLanes) : Floats{};
    }
    QUANTIZE_UNROLL
    for (int r = begin; r < end; ++r) {
      QUANTIZE_UNROLL
      for (int v = 0; v < kVectors; ++v) sums_[r][v] = Isa::Opaque(sums_[r][v]);
    }
    if constexpr (V::kFinish == Finish::kSums) {
      StoreSums(first_pixel);
    } else if constexpr (V::kFinish == Finish::kFloats) {
      StoreFloats(first_pixel, scales);
    } else {
      StoreCodes(first_pixel, begin, end, scales);
    }
  }

 private:
  QUANTIZE_INLINE int64_t Channel(int v) const { return panel_.first + v * kLanes; }
  QUANTIZE_INLINE static int Count(int v, int channels) { return v + 1 < kVectors ? kLanes : channels - v * kLanes; }
  QUANTIZE_INLINE static Floats LoadFloats(const float* from) { return Isa::template Load<Floats>(from); }

  QUANTIZE_INLINE void ScaleRow(int r, int64_t pixel, const Floats* scales, Floats* values) const {
    if constexpr (kRaised) {
      QUANTIZE_UNROLL
      for (int v = 0; v < kVectors; ++v) values[v] = Isa::Fma(Floats(sums_[r][v]), scales[v], scales[kVectors + v]);
      return;
    }
    constexpr bool kByPixel = V::kFinish == Finish::kFullCodes || V::kFinish == Finish::kFloats;
    if (!V::kFloat && kByPixel && (e_.pixel_bias != nullptr || e_.pixel_scale != nullptr)) {
      const Ints bias = Ints{} + (e_.pixel_bias != nullptr ? e_.pixel_bias[pixel] : 0);
      const Floats scale = Isa::Splat(e_.pixel_scale != nullptr ? e_.pixel_scale[pixel] : 1.0f);
      QUANTIZE_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        values[v] = Isa::ToFloats(Isa::WrappingAdd(Ints(sums_[r][v]), bias)) * (scale * scales[v]);
      }
      return;
    }
    QUANTIZE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      values[v] = V::kFloat ? Floats(sums_[r][v]) : Isa::ToFloats(Ints(sums_[r][v])) * scales[v];
    }
  }

  // The product is exact, so the fused form rounds as a separate addition would.
  QUANTIZE_INLINE static void AddResidual(const uint8_t* codes, CodeScale scale, int channels, Floats* values) {
    QUANTIZE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const Ints centered = Isa::Widen(codes + v * kLanes, Count(v, channels)) - scale.zero_point;
      values[v] = Isa::Fma(Isa::ToFloats(centered), Isa::Splat(scale.scale), values[v]);
    }
  }

  QUANTIZE_INLINE void StoreCodes(int64_t first_pixel, int begin, int end, const Floats* scales) const {
    const CodeRounder<Isa> round(e_.range);
    const int64_t stride = e_.output_stride;
    const int channels = panel_.channels;
    const int64_t first_channel = panel_.first;
    const CodeRows residual = {e_.residual, e_.residual_stride, e_.residual_scale};
    uint8_t* output = e_.output + (first_pixel + begin) * stride + first_channel;
    QUANTIZE_UNROLL
    for (int first = begin; first < end; first += kRowsPerPack) {
      Floats values[4] = {};
      QUANTIZE_UNROLL
      for (int i = 0; i < kRowsPerPack; ++i) {
        if (first + i >= kRows) continue;
        const int64_t pixel = first_pixel + first + i;
        ScaleRow(first + i, pixel, scales, values + i * kVectors);
        if (V::kFinish == Finish::kResidualCodes || (V::kFinish == Finish::kFullCodes && residual.data != nullptr)) {
          AddResidual(residual.data + pixel * residual.stride + first_channel, residual.scale, channels,
                      values + i * kVectors);
        }
      }
      const auto codes = round.template Round<V::kFinish>(values);
      QUANTIZE_UNROLL
      for (int i = 0; i < kRowsPerPack; ++i) {
        if (first + i >= kRows) continue;
        Isa::template StoreFirst<Isa::kBytes / kRowsPerPack>(output, codes, channels, i);
        output += stride;
      }
    }
  }

  QUANTIZE_INLINE void StoreSums(int64_t first_pixel) const {
    const int64_t stride = e_.output_stride;
    uint8_t* output = e_.output + first_pixel * stride;
    QUANTIZE_UNROLL
    for (int r = 0; r < kRows; ++r, output += stride) {
      QUANTIZE_UNROLL
      for (int v = 0; v < kVectors; ++v) Isa::Store(output + v * Isa::kBytes, sums_[r][v]);
    }
  }

  QUANTIZE_INLINE void StoreFloats(int64_t first_pixel, const Floats* scales) const {
    QUANTIZE_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const int64_t pixel = first_pixel + r;
      Floats values[kVectors];
      ScaleRow(r, pixel, scales, values);
      QUANTIZE_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const int64_t at = Channel(v) * kWordBytes;
        const int bytes = Count(v, panel_.channels) * kWordBytes;
        Floats value = V::kFloat ? values[v] : values[v] + LoadFloats(e_.offset + Channel(v));
        if (e_.residual != nullptr) {
          value += Floats(Isa::LoadFirst(e_.residual + pixel * e_.residual_stride + at, bytes));
        }
        value = Isa::Min(Isa::Splat(e_.high), Isa::Max(Isa::Splat(e_.low), value));
        Isa::StoreFirst(e_.output + pixel * e_.output_stride + at, typename Isa::Bytes(value), bytes);
      }
    }
  }

  const Epilogue& e_;
  const Panel& panel_;
  Sum sums_[kRows][kVectors];
};

// How many of `pixels` to give to tiles of kRows. The last tile may overlap the one before it; a remainder too short
// to repay that is left to single pixels.
template <class Isa, int kRows>
QUANTIZE_INLINE int64_t TiledPixels(int64_t pixels) {
  const int64_t rest = pixels % kRows;
  return pixels > kRows && 3 * rest > kRows ? pixels : pixels - rest;
}

}  // namespace quantize::kernels
