#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"

struct pthreadpool;

namespace quantize::kernels {

// `threads`, or for 0 the number of processors that this process may use.
int ThreadCount(int threads);

// A fixed set of threads, the caller's among them. A call made while the pool is busy, from a task or from another
// thread, runs on the calling thread alone.
class ThreadPool {
 public:
  explicit ThreadPool(int threads = 0);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  int threads() const { return threads_; }

  // Calls task(i) for each i in [0, count) and returns when all have finished. The workers then sleep.
  void ParallelFor(int64_t count, absl::FunctionRef<void(int64_t)> task);

  // The same for bursts of short jobs: the workers spin for a while afterwards, ready for the next call.
  void ParallelForBurst(int64_t count, absl::FunctionRef<void(int64_t)> task);

  // Calls body() on this thread while the workers stand by for Share(). Unlike a series of ParallelFor calls, that
  // never waits for a worker that has lost its processor before starting on its part.
  void StandBy(absl::FunctionRef<void()> body);

  // ParallelForBurst for at most threads() parts, from the body of StandBy() or on a pool that is idle.
  void Share(int64_t parts, absl::FunctionRef<void(int64_t)> task);

 private:
  enum class State { kIdle, kOffered, kTaken, kDismissed };
  struct alignas(64) Mailbox {
    std::atomic<State> state = State::kIdle;
    const absl::FunctionRef<void(int64_t)>* task = nullptr;
  };

  void Run(int64_t count, absl::FunctionRef<void(int64_t)> task, uint32_t flags);
  void TakeIfOffered(int64_t part);

  int threads_;
  pthreadpool* pool_;
  std::atomic<bool> busy_ = false;
  bool standing_by_ = false;
  std::vector<Mailbox> mailboxes_;
};

}  // namespace quantize::kernels
