#include <malloc.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <fstream>
#include <new>
#include <stdexcept>
#include <system_error>

#include "cli/arguments.h"
#include "cli/progress_bar.h"

namespace quantize::cli {
namespace {

// Linux promises more memory than there is, and kills the process that uses it. Under a limit the allocation fails
// instead, which can be reported. It counts from what is mapped already, which under a sanitizer is terabytes.
void LimitMemoryToTheMachine() {
  struct sysinfo machine{};
  rlimit limit{};
  rlim_t mapped_pages = 0;
  if (!(std::ifstream("/proc/self/statm") >> mapped_pages) || sysinfo(&machine) != 0 ||
      getrlimit(RLIMIT_DATA, &limit) != 0)
    return;
  const rlim_t memory = (machine.totalram + machine.totalswap) * machine.mem_unit;
  limit.rlim_cur = std::min(limit.rlim_cur, mapped_pages * getpagesize() + memory);
  setrlimit(RLIMIT_DATA, &limit);
}

absl::Status Execute(Invocation& invocation) {
  ProgressBar bar(invocation.arguments.quiet, invocation.arguments.verbose);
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
  } catch (const std::system_error& error) {
    return error.code() == std::errc::resource_unavailable_try_again
               ? absl::ResourceExhaustedError("out of memory or threads; try --threads 1")
               : absl::InternalError(error.what());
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
  cli::LimitMemoryToTheMachine();
  // A write beyond the limit on file size then fails like one to a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  cli::Invocation invocation = cli::ParseCommandLine(argc, argv);
  if (invocation.command == nullptr) return invocation.exit_status;
  const absl::Status status = cli::Execute(invocation);
  if (status.ok()) return 0;
  if (status == cli::GraphsDiffer()) return cli::kExitGraphsDiffer;
  std::fflush(stdout);
  absl::FPrintF(stderr, "quantize: %s\n", status.message());
  return status.code() == quantize::kVerificationFailed ? cli::kExitVerificationFailed : cli::kExitBadInput;
}
