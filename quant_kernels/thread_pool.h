#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"

namespace quantize::kernels {

// `threads`, or for 0 the number of processors that this process may use.
int ThreadCount(int threads);

// A fixed set of threads, the caller's among them. A call made while the pool is busy, from a task or from another
// thread, runs on the calling thread alone.
//
// The caller takes back any part that no worker has started. A general pool would wait, spinning, for every worker to
// check in, which on a busy machine costs more than a layer does.
class ThreadPool {
 public:
  explicit ThreadPool(int threads = 0);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  int threads() const { return threads_; }

  // Calls task(i) for each i in [0, count) and returns when all have finished.
  void ParallelFor(int64_t count, absl::FunctionRef<void(int64_t)> task);

  // The same for at most threads() parts. A part tends to go to the same thread each time, whose cache holds its data.
  void Share(int64_t parts, absl::FunctionRef<void(int64_t)> task);

 private:
  class Worker;

  int threads_;
  std::atomic<bool> busy_ = false;
  // Started when they are first needed.
  std::vector<std::unique_ptr<Worker>> workers_;
};

}  // namespace quantize::kernels
