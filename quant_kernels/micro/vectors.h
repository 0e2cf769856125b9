#pragma once

// What the microkernels expect of an instruction set, and the defaults that its traits inherit. Everything under
// micro/ is a template over traits in an unnamed namespace, which keeps each instantiation inside its own file.
//
// Traits supply:
//   Element                   the type of a code as the multiplier reads it: uint8_t, int8_t or int16_t
//   kPanelVectors             the width of the widest register tile
//   GemmRows(vectors), DepthwiseRows(vectors)   the pixels in a tile of that width
//   Dot(sum, x, w)            sum + the dot product of the elements of each word
//   Fma(a, b, c)              a * b + c, rounded once
//   Round(x)                  to the nearest int32, ties to even, for x < 2^31; saturates below
//   Pack(a, b, c, d, z)       the four vectors plus z, saturated to codes, in order
//   Widen(codes, count)       the first `count` codes, one in each lane

#include <cstdint>

#include "quant_kernels/kernel_set.h"

#define QUANTIZE_INLINE [[gnu::always_inline]] inline

// Accumulators stay in registers only when the loops over them are gone. Instrumenting the unrolled code takes minutes.
#ifdef __SANITIZE_ADDRESS__
#define QUANTIZE_UNROLL
#else
#define QUANTIZE_UNROLL _Pragma("GCC unroll 16")
#endif

namespace quantize::kernels {

template <class T, int kBytes>
struct VectorOf {
  typedef T Type __attribute__((vector_size(kBytes)));
};

template <class Isa, int kLaneCount>
struct VectorDefaults {
  static constexpr int kLanes = kLaneCount;
  static constexpr int kBytes = kLanes * kWordBytes;
  using Ints = typename VectorOf<int32_t, kBytes>::Type;
  using Words = typename VectorOf<uint32_t, kBytes>::Type;
  using Floats = typename VectorOf<float, kBytes>::Type;
  using Bytes = typename VectorOf<uint8_t, kBytes>::Type;

  template <class T>
  QUANTIZE_INLINE static T Load(const void* from) {
    T value;
    __builtin_memcpy(&value, from, sizeof(T));
    return value;
  }
  template <class T>
  QUANTIZE_INLINE static void Store(void* to, T value) {
    __builtin_memcpy(to, &value, sizeof(T));
  }

  // Both return `b` if either is NaN.
  template <class T>
  QUANTIZE_INLINE static T Min(T a, T b) {
    return a < b ? a : b;
  }
  template <class T>
  QUANTIZE_INLINE static T Max(T a, T b) {
    return a > b ? a : b;
  }

  QUANTIZE_INLINE static Floats ToFloats(Ints x) { return __builtin_convertvector(x, Floats); }
  QUANTIZE_INLINE static Floats Splat(float x) { return x - Floats{}; }
  QUANTIZE_INLINE static Ints WrappingAdd(Ints a, Ints b) { return Ints(Words(a) + Words(b)); }

  // Reads `count` bytes and fills the rest with zeros.
  QUANTIZE_INLINE static Bytes LoadFirst(const void* from, int count) {
    return __builtin_expect(count == kBytes, 1) ? Load<Bytes>(from) : LoadRagged(from, count);
  }

  // Takes `value` as pieces of kPieceBytes, and writes the first `count` bytes of one of them.
  template <int kPieceBytes = kBytes>
  QUANTIZE_INLINE static void StoreFirst(void* to, Bytes value, int count, int piece = 0) {
    if (__builtin_expect(count != kPieceBytes, 0)) return StoreRagged(to, value, piece * kPieceBytes, count);
    using Piece = typename VectorOf<uint8_t, kPieceBytes>::Type;
    Store(to, Load<Piece>(reinterpret_cast<const uint8_t*>(&value) + piece * kPieceBytes));
  }

  // Writes a word for each of `channels`, holding that channel's code from each row.
  template <int kVectors>
  QUANTIZE_INLINE static void Interleave(const uint8_t* const* rows, int64_t offset, int channels, uint8_t* words) {
    constexpr int kElementBytes = sizeof(typename Isa::Element);
    QUANTIZE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const int count = v + 1 < kVectors ? kLanes : channels - v * kLanes;
      Words word = {};
      QUANTIZE_UNROLL
      for (int r = 0; r < kWordBytes / kElementBytes; ++r) {
        word |= Words(Isa::Widen(rows[r] + offset + v * kLanes, count)) << (8 * kElementBytes * r);
      }
      Store(words + v * kBytes, Isa::kCodeOffset == 0 ? word : word ^ 0x80808080u);
    }
  }

  static void Lookup(const uint8_t* input, int64_t count, const uint8_t* table, uint8_t* output) {
    QUANTIZE_UNROLL
    for (int64_t i = 0; i < count; ++i) output[i] = table[input[i]];
  }

  // Both hide where a value came from. Otherwise g++ carries derived copies through the inner loop, and spills.
  template <class T>
  QUANTIZE_INLINE static T Opaque(T x) {
    return x;
  }
  template <class T>
  QUANTIZE_INLINE static T* OpaquePointer(T* pointer) {
    asm volatile("" : "+r"(pointer));
    return pointer;
  }

  // Whether a depthwise tile leaves registers for the weights of three taps.
  static constexpr bool kSharesColumns = false;
  // Whether there are registers for two tiles, so that one can be stored while the next is summed.
  static constexpr bool kOverlapsTiles = false;
  // 128 where the multiplier takes only signed elements.
  static constexpr int kCodeOffset = 0;

  [[gnu::noinline, gnu::cold]] static Bytes LoadRagged(const void* from, int count) {
    Bytes value = {};
    __builtin_memcpy(&value, from, count);
    return value;
  }
  [[gnu::noinline, gnu::cold]] static void StoreRagged(void* to, Bytes value, int first, int count) {
    __builtin_memcpy(to, reinterpret_cast<const uint8_t*>(&value) + first, count);
  }
};

// The one definition of rounding to codes.
template <class Isa>
class CodeRounder {
 public:
  using Floats = typename Isa::Floats;
  using Bytes = typename Isa::Bytes;

  QUANTIZE_INLINE explicit CodeRounder(CodeRange range)
      : ceiling_(Isa::Splat(static_cast<float>(range.high - range.zero_point))),
        low_(Bytes{} + static_cast<uint8_t>(range.low)),
        high_(Bytes{} + static_cast<uint8_t>(range.high)),
        zero_point_(range.zero_point) {}

  template <Finish kFinish = Finish::kFullCodes>
  QUANTIZE_INLINE Bytes Round(const Floats (&x)[4]) const {
    constexpr bool kUnbounded = kFinish == Finish::kFullCodes;
    typename Isa::Ints whole[4];
    QUANTIZE_UNROLL
    for (int v = 0; v < 4; ++v) whole[v] = Isa::Round(kUnbounded ? Isa::Min(x[v], ceiling_) : x[v]);
    if (kFinish == Finish::kPlainCodes) return Isa::Pack(whole[0], whole[1], whole[2], whole[3], 0);
    const Bytes codes = Isa::Max(Isa::Pack(whole[0], whole[1], whole[2], whole[3], zero_point_), low_);
    return kUnbounded ? codes : Isa::Min(codes, high_);
  }

 private:
  Floats ceiling_;
  Bytes low_, high_;
  int zero_point_;
};

}  // namespace quantize::kernels
