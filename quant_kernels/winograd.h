#pragma once

#include "quant_kernels/layer.h"

namespace quantize::kernels {

// Null unless the layer is one that Winograd's method computes exactly, and faster, on this instruction set.
std::unique_ptr<Layer> PackWinograd(const KernelSet& kernels, const LayerSpec& spec, WeightStore& store);

}  // namespace quantize::kernels
