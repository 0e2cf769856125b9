#ifdef __aarch64__

#include <arm_neon.h>

#include "quant_kernels/micro/make_kernel_set.h"

namespace quantize::kernels {
namespace {

struct NeonDot : VectorDefaults<NeonDot, 4> {
  // SDOT takes two signed operands.
  using Element = int8_t;
  static constexpr int kCodeOffset = 128;
  static constexpr int kPanelVectors = 4;
  static constexpr int GemmRows(int vectors) { return vectors == 4 ? 5 : 6; }
  static constexpr int DepthwiseRows(int vectors) { return vectors == 4 ? 4 : 7; }

  QUANTIZE_INLINE static Ints Dot(Ints sum, Ints x, Ints w) { return vdotq_s32(sum, int8x16_t(x), int8x16_t(w)); }
  QUANTIZE_INLINE static Floats Fma(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
  QUANTIZE_INLINE static Ints Round(Floats x) { return vcvtnq_s32_f32(x); }

  QUANTIZE_INLINE static Bytes Pack(Ints a, Ints b, Ints c, Ints d, int zero_point) {
    const int16x8_t low = vqaddq_s16(vqmovn_high_s32(vqmovn_s32(a), b), vdupq_n_s16(zero_point));
    const int16x8_t high = vqaddq_s16(vqmovn_high_s32(vqmovn_s32(c), d), vdupq_n_s16(zero_point));
    return vqmovun_high_s16(vqmovun_s16(low), high);
  }

  QUANTIZE_INLINE static Ints Widen(const uint8_t* codes, int count) {
    const uint32_t word = count == kLanes ? Load<uint32_t>(codes) : Words(LoadRagged(codes, count))[0];
    return Ints(vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(word)))));
  }

  // TBX leaves a lane alone when its index lies outside the 64 entries that it sees.
  static void Lookup(const uint8_t* input, int64_t total, const uint8_t* table, uint8_t* output) {
    ForEachRun<kBytes>(total, [&](int64_t at, int count) {
      Bytes index = LoadFirst(input + at, count);
      Bytes found = {};
      for (int part = 0; part < 4; ++part, index -= 64)
        found = vqtbx4q_u8(found, vld1q_u8_x4(table + 64 * part), index);
      StoreFirst(output + at, found, count);
    });
  }
};

}  // namespace

constinit const KernelSet kNeonDotKernels = MakeKernelSet<NeonDot>("neon_dot");

}  // namespace quantize::kernels

#endif
