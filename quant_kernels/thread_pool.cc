#include "quant_kernels/thread_pool.h"

#include <sched.h>

#include <algorithm>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>

#include "quant_kernels/memory.h"
#include "quant_kernels/stopwatch.h"

namespace quantize::kernels {
namespace {

using Task = absl::FunctionRef<void(int64_t)>;

std::exception_ptr FailureOf(Task task, int64_t part) {
  try {
    task(part);
    return nullptr;
  } catch (...) {
    return std::current_exception();
  }
}

}  // namespace

class alignas(kCacheLine) ThreadPool::Worker {
 public:
  explicit Worker(int64_t part) : part_(part), thread_([this] { Serve(); }) {}
  ~Worker() {
    Enter(State::kDismissed);
    thread_.join();
  }

  void Offer(const Task& task) {
    task_ = &task;
    Enter(State::kOffered);
  }

  void RunIfOffered() {
    State expected = State::kOffered;
    if (state_ != expected || !state_.compare_exchange_strong(expected, State::kTaken)) return;
    failure_ = FailureOf(*task_, part_);
    Enter(State::kIdle);
  }

  std::exception_ptr Finish() {
    Await([&] { return state_ == State::kIdle; });
    return failure_;
  }

 private:
  enum class State { kIdle, kOffered, kTaken, kDismissed };

  void Serve() {
    while (state_ != State::kDismissed) {
      RunIfOffered();
      Await([&] { return state_ == State::kOffered || state_ == State::kDismissed; });
    }
  }

  void Enter(State state) {
    state_ = state;
    if (sleepers_ == 0) return;
    const std::lock_guard lock(mutex_);
    changed_.notify_all();
  }

  // Spins for a few microseconds, then lets other threads have the processor between looks, and at last sleeps.
  template <class Condition>
  void Await(const Condition& condition) {
    constexpr int kSpins = 20'000;
    constexpr double kWakefulSeconds = 1e-3;
    for (int looks = 0; looks < kSpins; ++looks) {
      if (condition()) return;
    }
    for (const Stopwatch stopwatch; stopwatch.seconds() < kWakefulSeconds; std::this_thread::yield()) {
      if (condition()) return;
    }
    std::unique_lock lock(mutex_);
    ++sleepers_;
    changed_.wait(lock, condition);
    --sleepers_;
  }

  std::atomic<State> state_ = State::kIdle;
  std::atomic<int> sleepers_ = 0;
  const Task* task_ = nullptr;
  std::exception_ptr failure_;
  const int64_t part_;
  std::mutex mutex_;
  std::condition_variable changed_;
  // Last, so that it starts after the rest is set.
  std::thread thread_;
};

int ThreadCount(int threads) {
  if (threads > 0) return threads;
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

ThreadPool::ThreadPool(int threads) : threads_(ThreadCount(threads)) {}

ThreadPool::~ThreadPool() = default;

void ThreadPool::ParallelFor(int64_t count, Task task) {
  std::atomic<int64_t> next = 0;
  Share(std::min<int64_t>(count, threads_), [&](int64_t) {
    for (int64_t i = next++; i < count; i = next++) task(i);
  });
}

void ThreadPool::Share(int64_t parts, Task task) {
  if (parts <= 1 || busy_.exchange(true, std::memory_order_acquire)) {
    for (int64_t part = 0; part < parts; ++part) task(part);
    return;
  }
  while (std::ssize(workers_) < parts - 1) workers_.push_back(std::make_unique<Worker>(std::ssize(workers_) + 1));
  for (int64_t i = 0; i < parts - 1; ++i) workers_[i]->Offer(task);
  std::exception_ptr failure = FailureOf(task, 0);
  for (int64_t i = 0; i < parts - 1; ++i) workers_[i]->RunIfOffered();
  for (int64_t i = 0; i < parts - 1; ++i) {
    if (std::exception_ptr other = workers_[i]->Finish()) failure = std::move(other);
  }
  busy_.store(false, std::memory_order_release);
  // Running out of memory must reach the caller from any thread.
  if (failure) std::rethrow_exception(failure);
}

}  // namespace quantize::kernels
