#pragma once

#include <chrono>
#include <cstdint>

#include "absl/strings/string_view.h"

namespace quantize::cli {

// Whether escape sequences may be written to the file descriptor.
bool IsTerminal(int descriptor);

// Draws on standard error if that is a terminal, once work has lasted long enough to notice, and leaves no trace.
class ProgressBar {
 public:
  // If `verbose`, each finished task leaves a plain line.
  ProgressBar(bool quiet, bool verbose);
  ~ProgressBar() { Erase(); }
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  void operator()(absl::string_view task, int64_t done, int64_t total);

 private:
  void Erase();

  const bool draws_;
  const bool logs_;
  const std::chrono::steady_clock::time_point start_;
  bool is_drawn_ = false;
  std::chrono::steady_clock::time_point next_draw_;
};

}  // namespace quantize::cli
