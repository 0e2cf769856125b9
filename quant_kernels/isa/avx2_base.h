#pragma once

// What AVX2 and AVX-VNNI share: all but the multiplier.

#include <immintrin.h>

#include "quant_kernels/micro/vectors.h"

namespace quantize::kernels {

template <class Isa>
struct Avx2Base : VectorDefaults<Isa, 8> {
  using Base = VectorDefaults<Isa, 8>;
  using typename Base::Bytes;
  using typename Base::Floats;
  using typename Base::Ints;

  static constexpr int kPanelVectors = 2;
  static constexpr int GemmRows(int vectors) { return vectors == 2 ? 6 : 8; }
  static constexpr int DepthwiseRows(int) { return 7; }

  template <class T>
  QUANTIZE_INLINE static T Opaque(T x) {
    asm volatile("" : "+x"(x));
    return x;
  }
  QUANTIZE_INLINE static Floats Fma(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
  QUANTIZE_INLINE static Ints Round(Floats x) { return Ints(_mm256_cvtps_epi32(x)); }

  QUANTIZE_INLINE static Bytes Pack(Ints a, Ints b, Ints c, Ints d, int zero_point) {
    __m256i low = _mm256_packs_epi32(__m256i(a), __m256i(b));
    __m256i high = _mm256_packs_epi32(__m256i(c), __m256i(d));
    if (!__builtin_constant_p(zero_point) || zero_point != 0) {
      low = _mm256_adds_epi16(low, _mm256_set1_epi16(zero_point));
      high = _mm256_adds_epi16(high, _mm256_set1_epi16(zero_point));
    }
    return Bytes(
        _mm256_permutevar8x32_epi32(_mm256_packus_epi16(low, high), _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
  }

  QUANTIZE_INLINE static Ints Widen(const uint8_t* codes, int count) {
    if (__builtin_expect(count == 8, 1)) return Ints(_mm256_cvtepu8_epi32(_mm_loadu_si64(codes)));
    return Ints(_mm256_cvtepu8_epi32(_mm256_castsi256_si128(__m256i(Base::LoadRagged(codes, count)))));
  }

  // A shuffle sees 16 entries and gives zero for an index with its top bit set, so each sixteenth of the table is
  // consulted with the indices outside it saturated upwards.
  static void Lookup(const uint8_t* input, int64_t count, const uint8_t* table, uint8_t* output) {
    int64_t i = 0;
    for (; i + 32 <= count; i += 32) {
      auto index = Base::template Load<Bytes>(input + i);
      __m256i found = _mm256_setzero_si256();
      QUANTIZE_UNROLL
      for (int part = 0; part < 16; ++part, index -= 16) {
        const __m256i entries = _mm256_broadcastsi128_si256(Base::template Load<__m128i>(table + 16 * part));
        found |= _mm256_shuffle_epi8(entries, _mm256_adds_epu8(__m256i(index), _mm256_set1_epi8(0x70)));
      }
      Base::Store(output + i, found);
    }
    Base::Lookup(input + i, count - i, table, output + i);
  }
};

}  // namespace quantize::kernels
