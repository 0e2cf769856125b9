#ifdef __x86_64__

#include "quant_kernels/isa/avx2_base.h"
#include "quant_kernels/micro/make_kernel_set.h"

namespace quantize::kernels {
namespace {

struct AvxVnni : Avx2Base<AvxVnni> {
  using Element = uint8_t;

  QUANTIZE_INLINE static Ints Dot(Ints sum, Ints x, Ints w) {
    // With the intrinsic, g++ copies the sum to another register and back.
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(x), "x"(w));
    return sum;
  }

  template <int kVectors>
  QUANTIZE_INLINE static void Interleave(const uint8_t* const* rows, int64_t offset, int channels, uint8_t* words) {
    if (channels != 2 * kLanes) return Base::Interleave<kVectors>(rows, offset, channels, words);
    const auto row = [&](int r) { return Load<__m128i>(rows[r] + offset); };
    const __m256i pairs[2] = {_mm256_cvtepu8_epi16(row(0)) | _mm256_slli_epi16(_mm256_cvtepu8_epi16(row(1)), 8),
                              _mm256_cvtepu8_epi16(row(2)) | _mm256_slli_epi16(_mm256_cvtepu8_epi16(row(3)), 8)};
    const __m256i low = _mm256_unpacklo_epi16(pairs[0], pairs[1]);
    const __m256i high = _mm256_unpackhi_epi16(pairs[0], pairs[1]);
    Store(words, _mm256_permute2x128_si256(low, high, 0x20));
    Store(words + kBytes, _mm256_permute2x128_si256(low, high, 0x31));
  }
};

}  // namespace

constinit const KernelSet kAvxVnniKernels = MakeKernelSet<AvxVnni>("avx_vnni");

}  // namespace quantize::kernels

#endif
