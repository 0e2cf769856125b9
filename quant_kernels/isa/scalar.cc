#include "quant_kernels/micro/make_kernel_set.h"

namespace quantize::kernels {
namespace {

struct Scalar : VectorDefaults<Scalar, 1> {
  using Element = int16_t;
  static constexpr int kPanelVectors = 2;
  static constexpr int GemmRows(int) { return 2; }
  static constexpr int DepthwiseRows(int) { return 1; }

  static Ints Dot(Ints sum, Ints x, Ints w) {
    const int32_t low = static_cast<int16_t>(x[0]) * static_cast<int16_t>(w[0]);
    const int32_t high = (x[0] >> 16) * (w[0] >> 16);
    return WrappingAdd(sum, Ints{low + high});
  }
  static Floats Fma(Floats a, Floats b, Floats c) { return Floats{__builtin_fmaf(a[0], b[0], c[0])}; }
  static Ints Round(Floats x) { return Ints{static_cast<int32_t>(__builtin_rintf(Max(x[0], -65536.0f)))}; }
  static Bytes Pack(Ints a, Ints b, Ints c, Ints d, int zero_point) {
    const auto code = [&](Ints x) { return static_cast<uint8_t>(Max(Min(x[0], 255 - zero_point) + zero_point, 0)); };
    return Bytes{code(a), code(b), code(c), code(d)};
  }
  static Ints Widen(const uint8_t* codes, int) { return Ints{*codes}; }
};

}  // namespace

constinit const KernelSet kScalarKernels = MakeKernelSet<Scalar>("scalar");

}  // namespace quantize::kernels
