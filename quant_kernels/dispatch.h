#pragma once

#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "quant_kernels/kernel_set.h"

namespace quantize::kernels {

// The kernel sets that this processor can run, the fastest first and "scalar" last.
std::vector<const KernelSet*> SupportedKernelSets();

// The supported set of that name; the fastest one for an empty name.
absl::StatusOr<const KernelSet*> FindKernelSet(std::string_view name);

}  // namespace quantize::kernels
