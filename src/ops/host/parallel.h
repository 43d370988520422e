// The process's one thread pool.
#pragma once

#include <algorithm>
#include <cstdint>

namespace infini::ops {

// Returns the count. Throws Error if it is out of range.
int CheckThreadCount(int count);

using TaskFunction = void (*)(const void* context, int64_t task, int worker);

void RunTasksOnPool(int threads, int64_t tasks, TaskFunction function, const void* context);

// Calls body(task, worker) for every task, and returns when all are done. `worker` is below
// `threads` and unique among the calls running at one time, so it can index scratch memory.
// Each thread starts on its own run of consecutive tasks, then helps the others. Threads that
// other callers hold are done without. The first exception is rethrown here.
template <typename Body>
void ParallelFor(int threads, int64_t tasks, const Body& body) {
  if (threads <= 1 || tasks <= 1) {
    for (int64_t task = 0; task < tasks; ++task) {
      body(task, 0);
    }
    return;
  }
  const auto call = [](const void* context, int64_t task, int worker) {
    (*static_cast<const Body*>(context))(task, worker);
  };
  RunTasksOnPool(threads, tasks, call, &body);
}

// Enough tasks for a slow thread's share to be taken over, and few enough to cost nothing.
inline constexpr int64_t kTasksPerThread = 8;

// In element operations. Less work than this costs more to hand to another thread than to do.
inline constexpr int64_t kMinTaskCost = 8192;

inline bool IsWorthSharing(int threads, int64_t count, int64_t cost) {
  int64_t total = 0;
  return threads > 1 && (__builtin_mul_overflow(count, cost, &total) || total >= 2 * kMinTaskCost);
}

// Calls body(begin, end, worker) on pieces of [0, count). `cost` is the work per item.
template <typename Body>
void ParallelRanges(int threads, int64_t count, int64_t cost, const Body& body) {
  if (count == 0) return;
  if (!IsWorthSharing(threads, count, cost)) return body(0, count, 0);
  const int64_t min_items = std::max<int64_t>(1, kMinTaskCost / cost);
  const int64_t tasks = std::clamp<int64_t>(count / min_items, 1, threads * kTasksPerThread);
  const auto start_of = [&](int64_t task) {
    return count / tasks * task + std::min(task, count % tasks);
  };
  ParallelFor(threads, tasks,
              [&](int64_t task, int worker) { body(start_of(task), start_of(task + 1), worker); });
}

}  // namespace infini::ops
