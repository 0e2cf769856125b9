#include "cli/progress_bar.h"

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <utility>

#include "absl/strings/str_format.h"

namespace quantize::cli {

using std::chrono::milliseconds;
using std::chrono::steady_clock;

bool IsTerminal(int descriptor) {
  return isatty(descriptor) != 0 && absl::NullSafeStringView(std::getenv("TERM")) != "dumb";
}

ProgressBar::ProgressBar(bool quiet, bool verbose)
    : draws_(!quiet && IsTerminal(STDERR_FILENO)),
      logs_(verbose && !quiet),
      start_(steady_clock::now()),
      next_draw_(start_ + milliseconds(300)) {}

void ProgressBar::operator()(absl::string_view task, int64_t done, int64_t total) {
  constexpr int kWidth = 30;
  if (done >= total) {
    Erase();
    const std::chrono::duration<double> elapsed = steady_clock::now() - start_;
    if (logs_) absl::FPrintF(stderr, "[%6.2f s] %s: %d done\n", elapsed.count(), task, total);
    return;
  }
  if (!draws_ || steady_clock::now() < next_draw_) return;
  next_draw_ = steady_clock::now() + milliseconds(100);
  is_drawn_ = true;
  absl::FPrintF(stderr, "\r%s [%-*s] %d/%d\x1b[K", task, kWidth, std::string(kWidth * done / total, '#'), done, total);
}

void ProgressBar::Erase() {
  if (std::exchange(is_drawn_, false)) std::fputs("\r\x1b[K", stderr);
}

}  // namespace quantize::cli
