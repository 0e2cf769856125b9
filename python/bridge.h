#pragma once

#include <pybind11/pybind11.h>

#include <atomic>
#include <chrono>
#include <exception>
#include <thread>

#include "cli/arguments.h"

namespace quantize::python {

namespace py = pybind11;

// Names in a model need not be UTF-8.
py::str ToText(absl::string_view text);

// Throws the exception of quantize.errors that stands for a failure.
void RaiseIfFailed(const absl::Status& status);

template <class T>
T ValueOrRaise(absl::StatusOr<T> result) {
  RaiseIfFailed(result.status());
  return *std::move(result);
}

template <class Work>
auto WithoutGil(const Work& work) {
  const py::gil_scoped_release release;
  return work();
}

// One call from Python: its request as the command's arguments, and the way back to its callbacks and signal handlers.
class Call {
 public:
  // Takes a quantize._request.Request, which must outlive this.
  explicit Call(py::handle request, const Model* model = nullptr);
  Call(const Call&) = delete;

  // Runs `work` on the arguments without the GIL. What a callback or a signal handler raised is raised here.
  template <class Work>
  auto Run(const Work& work) {
    auto result = WithoutGil([&] { return work(arguments_); });
    if (raised_) std::rethrow_exception(raised_);
    return ValueOrRaise(std::move(result));
  }

 private:
  // With the GIL. No exception may unwind the library, so one is kept and stops the work instead.
  void InPython(absl::FunctionRef<void()> body);
  bool ShouldStop();
  absl::StatusOr<bool> RunUserPass(py::handle function, Graph& graph);

  cli::Arguments arguments_;
  const std::thread::id caller_ = std::this_thread::get_id();
  std::chrono::steady_clock::time_point next_signal_check_;
  std::exception_ptr raised_;
  std::atomic<bool> stopped_ = false;
};

}  // namespace quantize::python
