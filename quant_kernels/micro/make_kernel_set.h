#pragma once

#include <type_traits>

#include "quant_kernels/micro/depthwise.h"
#include "quant_kernels/micro/elementwise.h"
#include "quant_kernels/micro/float_ops.h"
#include "quant_kernels/micro/gemm.h"
#include "quant_kernels/micro/sliding_depthwise.h"
#include "quant_kernels/micro/winograd.h"

namespace quantize::kernels {

template <class Isa>
consteval decltype(LayerKernels::sliding_depthwise) SlidingDepthwiseOf() {
  if constexpr (requires { typename Isa::LaneOrder; }) return RunVariant<SlidingDepthwise, Isa, false, DepthwiseArgs>;
  return nullptr;
}

template <class Isa>
consteval WinogradKernels WinogradOf() {
  if constexpr (std::is_same_v<typename Isa::Element, int16_t>) {
    return {TransformBlock<Isa>, MultiplyTerms<Isa>, RunVariant<FinishBlocks, Isa, false, BlockArgs>};
  }
  return {};
}

template <class Isa>
consteval KernelSet MakeKernelSet(const char* name) {
  using Element = typename Isa::Element;
  return {
      .name = name,
      .integer = {.lanes = Isa::kLanes,
                  .panel_vectors = Isa::kPanelVectors,
                  .depth = kWordBytes / sizeof(Element),
                  .code_offset = Isa::kCodeOffset,
                  .convert = std::is_same_v<Element, uint8_t> ? nullptr : ConvertCodes<Isa>,
                  .gemm = RunVariant<Gemm, Isa, false, GemmArgs>,
                  .depthwise = RunVariant<Depthwise, Isa, false, DepthwiseArgs>,
                  .sliding_depthwise = SlidingDepthwiseOf<Isa>()},
      .floating = {.lanes = Isa::kLanes,
                   .panel_vectors = Isa::kPanelVectors,
                   .depth = 1,
                   .gemm = RunVariant<Gemm, Isa, true, GemmArgs>,
                   .depthwise = RunVariant<Depthwise, Isa, true, DepthwiseArgs>},
      .winograd = WinogradOf<Isa>(),
      .sum_patches = SumPatches<Isa>,
      .add = Binary<Isa, false>,
      .multiply = Binary<Isa, true>,
      .max_window = MaxWindow<Isa>,
      .max_float_window = MaxFloatWindow<Isa>,
      .mean_float_window = MeanFloatWindow<Isa, float>,
      .mean_float_window_in_double = MeanFloatWindow<Isa, double>,
      .combine = Combine<Isa>,
      .shifted_exponentials = ShiftedExponentials<Isa>,
      .sum_floats = SumFloats<Isa>,
      .sum_columns = SumColumns<Isa>,
      .peak_columns = PeakColumns<Isa>,
      .bound_columns = BoundColumns<Isa>,
      .lookup = Isa::Lookup,
      .quantize = Quantize<Isa>,
      .dequantize = Dequantize<Isa>,
  };
}

}  // namespace quantize::kernels
