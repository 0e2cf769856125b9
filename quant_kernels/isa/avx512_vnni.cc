#ifdef __x86_64__

#include <immintrin.h>

#include "quant_kernels/micro/make_kernel_set.h"

namespace quantize::kernels {
namespace {

struct Avx512Vnni : VectorDefaults<Avx512Vnni, 16> {
  struct LaneOrder;
  using Element = uint8_t;
  static constexpr bool kSharesColumns = true;
  static constexpr bool kOverlapsTiles = true;
  static constexpr int kPanelVectors = 4;
  static constexpr int GemmRows(int vectors) { return vectors == 4 ? 6 : vectors == 1 ? 12 : 8; }
  static constexpr int DepthwiseRows(int) { return 7; }

  QUANTIZE_INLINE static Ints Dot(Ints sum, Ints x, Ints w) {
    // With the intrinsic, g++ copies the sum to another register and back.
    asm volatile("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(x), "v"(w));
    return sum;
  }
  template <class T>
  QUANTIZE_INLINE static T Opaque(T x) {
    asm volatile("" : "+v"(x));
    return x;
  }
  QUANTIZE_INLINE static Floats Fma(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
  QUANTIZE_INLINE static Ints Round(Floats x) { return Ints(_mm512_cvtps_epi32(x)); }

  QUANTIZE_INLINE static __m512i PackParts(Ints a, Ints b, Ints c, Ints d, int zero_point) {
    __m512i low = _mm512_packs_epi32(__m512i(a), __m512i(b));
    __m512i high = _mm512_packs_epi32(__m512i(c), __m512i(d));
    if (!__builtin_constant_p(zero_point) || zero_point != 0) {
      low = _mm512_adds_epi16(low, _mm512_set1_epi16(zero_point));
      high = _mm512_adds_epi16(high, _mm512_set1_epi16(zero_point));
    }
    return _mm512_packus_epi16(low, high);
  }
  QUANTIZE_INLINE static Bytes Pack(Ints a, Ints b, Ints c, Ints d, int zero_point) {
    const Ints transpose = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    return Bytes(_mm512_permutexvar_epi32(__m512i(transpose), PackParts(a, b, c, d, zero_point)));
  }

  QUANTIZE_INLINE static uint64_t Mask(int count) { return _bzhi_u64(~uint64_t{0}, count); }
  QUANTIZE_INLINE static bool IsAlways(int count, int whole) { return __builtin_constant_p(count) && count == whole; }

  QUANTIZE_INLINE static __m128i LoadQuarter(const uint8_t* from, int count) {
    return IsAlways(count, 16) ? Load<__m128i>(from) : _mm_maskz_loadu_epi8(Mask(count), from);
  }
  QUANTIZE_INLINE static __m256i LoadHalf(const uint8_t* from, int count) {
    return IsAlways(count, 32) ? Load<__m256i>(from) : _mm256_maskz_loadu_epi8(Mask(count), from);
  }
  QUANTIZE_INLINE static Bytes LoadFirst(const void* from, int count) {
    return IsAlways(count, 64) ? Load<Bytes>(from) : Bytes(_mm512_maskz_loadu_epi8(Mask(count), from));
  }
  QUANTIZE_INLINE static Ints Widen(const uint8_t* codes, int count) {
    return Ints(_mm512_cvtepu8_epi32(LoadQuarter(codes, count)));
  }

  template <int kPieceBytes = kBytes>
  QUANTIZE_INLINE static void StoreFirst(void* to, Bytes value, int count, int piece = 0) {
    const auto all = __m512i(value);
    if constexpr (kPieceBytes == 64) {
      IsAlways(count, 64) ? Store(to, value) : _mm512_mask_storeu_epi8(to, Mask(count), all);
    } else if constexpr (kPieceBytes == 32) {
      const __m256i half = piece == 0 ? _mm512_castsi512_si256(all) : _mm512_extracti64x4_epi64(all, 1);
      _mm256_mask_storeu_epi8(to, Mask(count), half);
    } else {
      const __m128i quarter = piece == 0   ? _mm512_castsi512_si128(all)
                              : piece == 1 ? _mm512_extracti32x4_epi32(all, 1)
                              : piece == 2 ? _mm512_extracti32x4_epi32(all, 2)
                                           : _mm512_extracti32x4_epi32(all, 3);
      _mm_mask_storeu_epi8(to, Mask(count), quarter);
    }
  }

  // For 32 channels at a time: gathers four channels of the four rows into each 128-bit lane, and transposes those.
  template <int kVectors>
  QUANTIZE_INLINE static void Interleave(const uint8_t* const* rows, int64_t offset, int channels, uint8_t* words) {
    const Ints gather = {0, 8, 16, 24, 1, 9, 17, 25, 2, 10, 18, 26, 3, 11, 19, 27};
    const __m512i transpose = _mm512_set4_epi32(0x0f0b0703, 0x0e0a0602, 0x0d090501, 0x0c080400);
    QUANTIZE_UNROLL
    for (int v = 0; v < kVectors; v += 2) {
      const int count = v + 2 < kVectors ? 32 : channels - v * kLanes;
      const auto row = [&](int r) { return LoadHalf(rows[r] + offset + v * kLanes, count); };
      const __m512i upper = _mm512_inserti64x4(_mm512_castsi256_si512(row(0)), row(1), 1);
      const __m512i lower = _mm512_inserti64x4(_mm512_castsi256_si512(row(2)), row(3), 1);
      QUANTIZE_UNROLL
      for (int half = 0; half < 2; ++half) {
        if (v + half == kVectors) continue;
        const __m512i lanes = _mm512_permutex2var_epi32(upper, __m512i(gather + 4 * half), lower);
        Store(words + (v + half) * kBytes, _mm512_shuffle_epi8(lanes, transpose));
      }
    }
  }

  // The first processors with VNNI lack the byte permute.
  static void Lookup(const uint8_t* input, int64_t count, const uint8_t* table, uint8_t* output) {
    (__builtin_cpu_supports("avx512vbmi") ? PermuteBytes : kAvx2Kernels.lookup)(input, count, table, output);
  }

  [[gnu::target("avx512vbmi")]] static void PermuteBytes(const uint8_t* input, int64_t total, const uint8_t* table,
                                                         uint8_t* output) {
    const __m512i parts[4] = {Load<__m512i>(table), Load<__m512i>(table + 64), Load<__m512i>(table + 128),
                              Load<__m512i>(table + 192)};
    for (int64_t i = 0; i < total; i += kBytes) {
      const int count = Min<int64_t>(total - i, kBytes);
      const auto index = __m512i(LoadFirst(input + i, count));
      const __m512i low = _mm512_permutex2var_epi8(parts[0], index, parts[1]);
      const __m512i high = _mm512_permutex2var_epi8(parts[2], index, parts[3]);
      StoreFirst(output + i, Bytes(_mm512_mask_blend_epi8(_mm512_movepi8_mask(index), low, high)), count);
    }
  }
};

struct Avx512Vnni::LaneOrder : Avx512Vnni {
  // Transposes the 4x4 matrix of 128-bit parts.
  QUANTIZE_INLINE static void Reorder(Ints* vectors) {
    QUANTIZE_UNROLL
    for (int round = 0; round < 2; ++round) {
      const __m512i x[4] = {__m512i(vectors[0]), __m512i(vectors[1]), __m512i(vectors[2]), __m512i(vectors[3])};
      vectors[0] = Ints(_mm512_shuffle_i32x4(x[0], x[1], 0x88));
      vectors[1] = Ints(_mm512_shuffle_i32x4(x[2], x[3], 0x88));
      vectors[2] = Ints(_mm512_shuffle_i32x4(x[0], x[1], 0xdd));
      vectors[3] = Ints(_mm512_shuffle_i32x4(x[2], x[3], 0xdd));
    }
  }

  template <int kPieces>
  QUANTIZE_INLINE static Bytes LoadPieces(const uint8_t* const* rows, int step, int64_t offset, int count) {
    if constexpr (kPieces == 1) {
      return LoadFirst(rows[0] + offset, count);
    } else if constexpr (kPieces == 2) {
      const __m512i low = _mm512_castsi256_si512(LoadHalf(rows[0] + offset, count));
      return Bytes(_mm512_inserti64x4(low, LoadHalf(rows[step] + offset, count), 1));
    } else {
      __m512i all = _mm512_castsi128_si512(LoadQuarter(rows[0] + offset, count));
      all = _mm512_inserti32x4(all, LoadQuarter(rows[step] + offset, count), 1);
      all = _mm512_inserti32x4(all, LoadQuarter(rows[2 * step] + offset, count), 2);
      return Bytes(_mm512_inserti32x4(all, LoadQuarter(rows[3 * step] + offset, count), 3));
    }
  }

  // The fourth code of each word repeats the third, and meets a weight of zero.
  QUANTIZE_INLINE static void Unpack(Bytes a, Bytes b, Bytes c, Ints* words) {
    const __m512i pairs[2] = {_mm512_unpacklo_epi8(__m512i(a), __m512i(b)),
                              _mm512_unpackhi_epi8(__m512i(a), __m512i(b))};
    const __m512i thirds[2] = {_mm512_unpacklo_epi8(__m512i(c), __m512i(c)),
                               _mm512_unpackhi_epi8(__m512i(c), __m512i(c))};
    QUANTIZE_UNROLL
    for (int half = 0; half < 2; ++half) {
      words[2 * half] = Ints(_mm512_unpacklo_epi16(pairs[half], thirds[half]));
      words[2 * half + 1] = Ints(_mm512_unpackhi_epi16(pairs[half], thirds[half]));
    }
  }

  QUANTIZE_INLINE static Bytes Pack(Ints a, Ints b, Ints c, Ints d, int zero_point) {
    return Bytes(PackParts(a, b, c, d, zero_point));
  }
};

}  // namespace

constinit const KernelSet kAvx512VnniKernels = MakeKernelSet<Avx512Vnni>("avx512_vnni");

}  // namespace quantize::kernels

#endif
