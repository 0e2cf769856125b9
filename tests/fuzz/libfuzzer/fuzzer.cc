// The entry points of libFuzzer. $QUANTIZE_FUZZ_TARGET names the target; without it, the names are printed.
// The target's seeds are written to the folder $QUANTIZE_FUZZ_SEEDS, if that is set.

#include <csignal>
#include <cstdlib>
#include <fstream>
#include <new>

#include "absl/strings/str_format.h"
#include "google/protobuf/stubs/logging.h"
#include "tests/fuzz/targets/mutate_graph.h"
#include "tests/fuzz/targets/targets.h"

namespace {

const quantize::FuzzTarget& ChosenTarget() {
  static const char* const kName = std::getenv("QUANTIZE_FUZZ_TARGET");
  if (const quantize::FuzzTarget* target = quantize::FindFuzzTarget(absl::NullSafeStringView(kName))) return *target;
  for (const quantize::FuzzTarget& target : quantize::FuzzTargets()) absl::PrintF("%s\n", target.name);
  std::exit(kName == nullptr ? EXIT_SUCCESS : EXIT_FAILURE);
}

}  // namespace

// A few bytes may validly describe a huge tensor. Such an allocation fails here as it would on a small machine: with an
// exception, where AddressSanitizer's own operator would abort.
void* operator new(size_t bytes) {
  void* block = std::malloc(bytes);
  if (block == nullptr) throw std::bad_alloc();
  return block;
}
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, size_t) noexcept { std::free(block); }

extern "C" {

const char* __asan_default_options() {
  return "allocator_may_return_null=1:max_allocation_size_mb=32:alloc_dealloc_mismatch=0:malloc_context_size=2";
}

size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

int LLVMFuzzerInitialize(int*, char***) {
  const quantize::FuzzTarget& target = ChosenTarget();
  // When `ulimit -t` runs out, ask libFuzzer to finish its input and report.
  std::signal(SIGXCPU, [](int) { std::raise(SIGUSR1); });
  google::protobuf::SetLogHandler(nullptr);
  if (const char* folder = std::getenv("QUANTIZE_FUZZ_SEEDS")) {
    int index = 0;
    for (const std::string& seed : target.seeds()) {
      std::ofstream(absl::StrFormat("%s/seed-%d", folder, index++), std::ios::binary) << seed;
    }
  }
  return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  quantize::RunFuzzTarget(ChosenTarget(), {reinterpret_cast<const char*>(data), size}).IgnoreError();
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  if (ChosenTarget().takes_graphs && seed % 4 != 0) {
    const std::optional<std::string> mutated = quantize::MutateGraph({reinterpret_cast<char*>(data), size}, seed);
    if (mutated && mutated->size() <= max_size) return mutated->copy(reinterpret_cast<char*>(data), max_size);
  }
  return LLVMFuzzerMutate(data, size, max_size);
}

}  // extern "C"
