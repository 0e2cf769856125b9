#ifdef __x86_64__

#include "quant_kernels/isa/avx2_base.h"
#include "quant_kernels/micro/make_kernel_set.h"

namespace quantize::kernels {
namespace {

struct Avx2 : Avx2Base<Avx2> {
  // The byte multiplier of AVX2 saturates its 16-bit sums, so codes and weights are widened.
  using Element = int16_t;

  QUANTIZE_INLINE static Ints Dot(Ints sum, Ints x, Ints w) {
    // With intrinsics, g++ computes all of a tile's products first and spills them.
    Ints product;
    asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+x"(sum), "=&x"(product) : "x"(w), "xm"(x));
    return sum;
  }
};

}  // namespace

constinit const KernelSet kAvx2Kernels = MakeKernelSet<Avx2>("avx2");

}  // namespace quantize::kernels

#endif
