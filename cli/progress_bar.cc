#include "cli/progress_bar.h"

#include <unistd.h>

#include <cstdio>
#include <string>
#include <utility>

#include "absl/strings/str_format.h"

namespace quantize::cli {

using std::chrono::milliseconds;
using std::chrono::steady_clock;

ProgressBar::ProgressBar()
    : is_terminal_(isatty(STDERR_FILENO) != 0), next_draw_(steady_clock::now() + milliseconds(300)) {}

void ProgressBar::operator()(absl::string_view task, int64_t done, int64_t total) {
  constexpr int kWidth = 30;
  if (done >= total) return Erase();
  if (!is_terminal_ || steady_clock::now() < next_draw_) return;
  next_draw_ = steady_clock::now() + milliseconds(100);
  is_drawn_ = true;
  absl::FPrintF(stderr, "\r%s [%-*s] %d/%d\x1b[K", task, kWidth, std::string(kWidth * done / total, '#'), done, total);
}

void ProgressBar::Erase() {
  if (std::exchange(is_drawn_, false)) std::fputs("\r\x1b[K", stderr);
}

}  // namespace quantize::cli
