#include "quant_kernels/thread_pool.h"

#include <pthreadpool.h>
#include <sched.h>

namespace quantize::kernels {

int ThreadCount(int threads) {
  if (threads > 0) return threads;
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

ThreadPool::ThreadPool(int threads)
    : threads_(ThreadCount(threads)), pool_(threads_ > 1 ? pthreadpool_create(threads_) : nullptr) {}

ThreadPool::~ThreadPool() { pthreadpool_destroy(pool_); }

void ThreadPool::ParallelFor(int64_t count, absl::FunctionRef<void(int64_t)> task) {
  Run(count, task, PTHREADPOOL_FLAG_YIELD_WORKERS);
}

void ThreadPool::ParallelForBurst(int64_t count, absl::FunctionRef<void(int64_t)> task) { Run(count, task, 0); }

void ThreadPool::Run(int64_t count, absl::FunctionRef<void(int64_t)> task, uint32_t flags) {
  if (pool_ == nullptr || count <= 1 || busy_.exchange(true, std::memory_order_acquire)) {
    for (int64_t i = 0; i < count; ++i) task(i);
    return;
  }
  const auto call = [](void* context, size_t i) { (*static_cast<decltype(task)*>(context))(i); };
  pthreadpool_parallelize_1d(pool_, call, &task, count, flags);
  busy_.store(false, std::memory_order_release);
}

}  // namespace quantize::kernels
