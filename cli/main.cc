#include <malloc.h>

#include <cstdio>
#include <new>
#include <stdexcept>

#include "cli/arguments.h"
#include "cli/progress_bar.h"

namespace quantize::cli {
namespace {

absl::Status Execute(Invocation& invocation) {
  ProgressBar bar;
  invocation.arguments.options.fit.run.progress = std::ref(bar);
  const absl::Status out_of_memory = absl::ResourceExhaustedError(
      invocation.arguments.in +
      ": out of memory; check the sizes of the model's tensors, or give a smaller --input-shape");
  try {
    return invocation.command(invocation.arguments);
  } catch (const std::bad_alloc&) {
    return out_of_memory;
  } catch (const std::length_error&) {
    return out_of_memory;
  }
}

}  // namespace
}  // namespace quantize::cli

int main(int argc, char** argv) {
  namespace cli = quantize::cli;
  // Stages pass many large tensors on; keeping freed memory saves the kernel from clearing it again for each.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
  mallopt(M_ARENA_MAX, 1);
  cli::Invocation invocation = cli::ParseCommandLine(argc, argv);
  if (invocation.command == nullptr) return invocation.exit_status;
  const absl::Status status = cli::Execute(invocation);
  if (status.ok()) return 0;
  std::fflush(stdout);
  absl::FPrintF(stderr, "quantize: %s\n", status.message());
  return status.code() == quantize::kVerificationFailed ? cli::kExitVerificationFailed : cli::kExitBadInput;
}
