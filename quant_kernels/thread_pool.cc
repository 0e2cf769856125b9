#include "quant_kernels/thread_pool.h"

#include <pthreadpool.h>
#include <sched.h>

#include <exception>
#include <thread>

namespace quantize::kernels {

namespace {

// Spins for some microseconds, and then lets other threads have the processor between looks.
template <class Condition>
void Await(const Condition& condition) {
  constexpr int kSpins = 100'000;
  for (int64_t looks = 0; !condition(); ++looks) {
    if (looks > kSpins) std::this_thread::yield();
  }
}

// Carries a failed allocation from a task to the caller. Left to itself, it would end the process.
class FirstException {
 public:
  template <class Task>
  void Guard(const Task& task) {
    try {
      task();
    } catch (...) {
      if (!is_taken_.exchange(true)) exception_ = std::current_exception();
    }
  }

  void Rethrow() const {
    if (exception_ != nullptr) std::rethrow_exception(exception_);
  }

 private:
  std::atomic<bool> is_taken_ = false;
  std::exception_ptr exception_;
};

}  // namespace

int ThreadCount(int threads) {
  if (threads > 0) return threads;
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

ThreadPool::ThreadPool(int threads)
    : threads_(ThreadCount(threads)),
      pool_(threads_ > 1 ? pthreadpool_create(threads_) : nullptr),
      mailboxes_(threads_) {}

ThreadPool::~ThreadPool() { pthreadpool_destroy(pool_); }

void ThreadPool::ParallelFor(int64_t count, absl::FunctionRef<void(int64_t)> task) {
  Run(count, task, PTHREADPOOL_FLAG_YIELD_WORKERS);
}

void ThreadPool::ParallelForBurst(int64_t count, absl::FunctionRef<void(int64_t)> task) { Run(count, task, 0); }

void ThreadPool::StandBy(absl::FunctionRef<void()> body) {
  if (pool_ == nullptr || busy_) return body();
  for (Mailbox& mailbox : mailboxes_) mailbox.state = State::kIdle;
  const std::thread::id caller = std::this_thread::get_id();
  std::atomic<int> workers = 0;
  FirstException failure;
  // No worker finishes its first task before the caller does, so the caller gets one.
  ParallelForBurst(threads_, [&](int64_t) {
    if (mailboxes_[0].state == State::kDismissed) return;
    if (std::this_thread::get_id() == caller) {
      standing_by_ = true;
      failure.Guard(body);
      standing_by_ = false;
      for (Mailbox& mailbox : mailboxes_) mailbox.state = State::kDismissed;
      return;
    }
    const int part = ++workers;
    const std::atomic<State>& state = mailboxes_[part].state;
    while (state != State::kDismissed) {
      Await([&] { return state == State::kOffered || state == State::kDismissed; });
      TakeIfOffered(part);
    }
  });
  failure.Rethrow();
}

void ThreadPool::TakeIfOffered(int64_t part) {
  Mailbox& mailbox = mailboxes_[part];
  State expected = State::kOffered;
  if (!mailbox.state.compare_exchange_strong(expected, State::kTaken)) return;
  (*mailbox.task)(part);
  mailbox.state.store(State::kIdle, std::memory_order_release);
}

void ThreadPool::Share(int64_t parts, absl::FunctionRef<void(int64_t)> task) {
  if (!standing_by_) return ParallelForBurst(parts, task);
  FirstException failure;
  const auto guard = [&](int64_t part) { failure.Guard([&] { task(part); }); };
  const absl::FunctionRef<void(int64_t)> guarded = guard;
  for (int64_t part = 1; part < parts; ++part) {
    mailboxes_[part].task = &guarded;
    mailboxes_[part].state.store(State::kOffered, std::memory_order_release);
  }
  guarded(0);
  for (int64_t part = 1; part < parts; ++part) {
    if (mailboxes_[part].state == State::kOffered) TakeIfOffered(part);
  }
  for (int64_t part = 1; part < parts; ++part) Await([&] { return mailboxes_[part].state == State::kIdle; });
  failure.Rethrow();
}

void ThreadPool::Run(int64_t count, absl::FunctionRef<void(int64_t)> task, uint32_t flags) {
  if (pool_ == nullptr || count <= 1 || busy_.exchange(true, std::memory_order_acquire)) {
    for (int64_t i = 0; i < count; ++i) task(i);
    return;
  }
  FirstException failure;
  auto guarded = [&](size_t i) { failure.Guard([&] { task(static_cast<int64_t>(i)); }); };
  const auto call = [](void* context, size_t i) { (*static_cast<decltype(guarded)*>(context))(i); };
  pthreadpool_parallelize_1d(pool_, call, &guarded, count, flags);
  busy_.store(false, std::memory_order_release);
  failure.Rethrow();
}

}  // namespace quantize::kernels
