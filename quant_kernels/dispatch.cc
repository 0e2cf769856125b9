#include "quant_kernels/dispatch.h"

#include <string>

#if defined(__aarch64__)
#include <sys/auxv.h>
#endif

namespace quantize::kernels {

std::vector<const KernelSet*> SupportedKernelSets() {
  std::vector<const KernelSet*> sets;
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2")) {
    if (__builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
      sets.push_back(&kAvx512VnniKernels);
    }
    if (__builtin_cpu_supports("avxvnni")) sets.push_back(&kAvxVnniKernels);
    sets.push_back(&kAvx2Kernels);
  }
#elif defined(__aarch64__)
  if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) sets.push_back(&kNeonDotKernels);
#endif
  sets.push_back(&kScalarKernels);
  return sets;
}

absl::StatusOr<const KernelSet*> FindKernelSet(std::string_view name) {
  std::string choices;
  for (const KernelSet* set : SupportedKernelSets()) {
    if (name.empty() || name == set->name) return set;
    choices += (choices.empty() ? "" : ", ") + std::string(set->name);
  }
  return absl::InvalidArgumentError("this processor has no instruction set '" + std::string(name) +
                                    "'; choose one of " + choices);
}

}  // namespace quantize::kernels
