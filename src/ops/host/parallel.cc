#include "ops/host/parallel.h"

#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>

#include "base/os/os.h"
#include "infini/ops/cpu.h"
#include "ops/host/spin_budget.h"

namespace infini::ops {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kCacheLine = 64;

// One turn of a busy wait. It yields now and then, in case the awaited thread needs this core.
void Relax(unsigned turn) {
  if (turn % 256 == 255) {
    std::this_thread::yield();
    return;
  }
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// One thread's run of tasks. The shares of a job form a ring.
struct alignas(kCacheLine) Share {
  std::atomic<int64_t> next{0};
  int64_t end = 0;
  int worker = 0;
  Share* neighbour = this;
};

struct Job {
  TaskFunction function;
  const void* context;
  std::atomic<bool> failed{false};
  std::exception_ptr failure = nullptr;

  void Work(Share& own) noexcept {
    Share* share = &own;
    try {
      do {
        while (share->next.load(std::memory_order_relaxed) < share->end) {
          const int64_t task = share->next.fetch_add(1, std::memory_order_relaxed);
          if (task < share->end) function(context, task, own.worker);
        }
        share = share->neighbour;
      } while (share != &own);
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  }
};

// A pool thread. A caller acquires it, posts one job, and releases it.
class Worker : public Share {
 public:
  bool TryAcquire() { return !acquired_.exchange(true, std::memory_order_acquire); }
  void Release() { acquired_.store(false, std::memory_order_release); }

  void Post(Job& job) {
    job_ = &job;
    state_.store(State::kPosted);
    if (asleep_.load()) {
      const std::lock_guard lock(mutex_);
      wake_.notify_one();
    }
  }

  // Takes the job back if the thread has not started on it, so nobody waits for it to wake.
  void Finish() {
    State expected = State::kPosted;
    if (state_.compare_exchange_strong(expected, State::kIdle)) return;
    for (unsigned turn = 0; state_.load(std::memory_order_acquire) != State::kIdle; ++turn) {
      Relax(turn);
    }
  }

  [[noreturn]] void Serve() {
    os::BlockSignalsInThisThread();

    SpinBudget budget;
    Clock::time_point busy_since = Clock::now();
    while (true) {
      const Clock::time_point idle_since = Clock::now();
      budget.NoteWork(idle_since - busy_since);
      busy_since = WaitForPost(idle_since, budget.allowed());
      budget.NoteWait(busy_since - idle_since);

      State expected = State::kPosted;
      if (!state_.compare_exchange_strong(expected, State::kRunning)) continue;
      job_->Work(*this);
      state_.store(State::kIdle, std::memory_order_release);
    }
  }

 private:
  enum class State { kIdle, kPosted, kRunning };

  // Returns its last reading of the clock, as a fresh one would hold up the job.
  Clock::time_point WaitForPost(Clock::time_point now, Clock::duration spin_time) {
    const Clock::time_point deadline = now + spin_time;
    for (unsigned turn = 0; state_.load(std::memory_order_relaxed) != State::kPosted; ++turn) {
      Relax(turn);
      if (turn % 64 == 63) now = Clock::now();
      if (now > deadline) {
        Sleep();
        return Clock::now();
      }
    }
    return now;
  }

  // One wake-up is enough: if that job is gone already, the next is likely close behind.
  void Sleep() {
    std::unique_lock lock(mutex_);
    asleep_.store(true);
    if (state_.load() != State::kPosted) wake_.wait(lock);
    asleep_.store(false);
  }

  alignas(kCacheLine) std::atomic<State> state_{State::kIdle};
  Job* job_ = nullptr;
  std::atomic<bool> asleep_{false};
  alignas(kCacheLine) std::atomic<bool> acquired_{false};
  std::mutex mutex_;
  std::condition_variable wake_;
};

class Pool {
 public:
  void Run(int threads, int64_t tasks, Job& job) {
    const int wanted = static_cast<int>(std::min<int64_t>(std::min(threads, kMaxThreads), tasks));
    const int available = Grow(std::min(threads, kMaxThreads) - 1);

    Share own;
    Share* last = &own;
    int team = 1;
    for (int index = 0; index < available && team < wanted; ++index) {
      Worker* worker = workers_[index];
      if (!worker->TryAcquire()) continue;
      worker->worker = team++;
      last->neighbour = worker;
      last = worker;
    }
    last->neighbour = &own;

    const auto assign = [&](Share& share) {
      share.next.store(tasks * share.worker / team, std::memory_order_relaxed);
      share.end = tasks * (share.worker + 1) / team;
    };
    assign(own);
    ForEachHelper(own, assign);
    ForEachHelper(own, [&](Worker& worker) { worker.Post(job); });
    job.Work(own);
    // Helpers read each other's shares, so none is released until all have finished.
    ForEachHelper(own, [](Worker& worker) { worker.Finish(); });
    ForEachHelper(own, [](Worker& worker) { worker.Release(); });
  }

 private:
  template <typename Visit>
  static void ForEachHelper(Share& own, const Visit& visit) {
    for (Share* share = own.neighbour; share != &own;) {
      auto* worker = static_cast<Worker*>(share);
      share = share->neighbour;
      visit(*worker);
    }
  }

  // Returns the number of workers, which is lower than `wanted` if the system allows no more.
  int Grow(int wanted) {
    if (const int count = count_.load(std::memory_order_acquire); count >= wanted) return count;
    const std::lock_guard lock(growth_);
    try {
      for (int count = count_.load(); count < wanted; ++count) {
        auto worker = std::make_unique<Worker>();
        std::thread(&Worker::Serve, worker.get()).detach();
        workers_[count] = worker.release();
        count_.store(count + 1, std::memory_order_release);
      }
    } catch (const std::system_error&) {
      return count_.load();
    }
    return count_.load();
  }

  std::array<Worker*, kMaxThreads> workers_{};
  std::atomic<int> count_{0};
  std::mutex growth_;
};

// Never destroyed, since its threads outlive main. A forked child has none of those threads, and
// starts over with an empty pool.
Pool& ThePool() {
  static Pool* const pool = [] {
    os::OnFork(nullptr, nullptr, [] { std::construct_at(&ThePool()); });
    return new Pool;
  }();
  return *pool;
}

}  // namespace

void RunTasksOnPool(int threads, int64_t tasks, TaskFunction function, const void* context) {
  Job job{function, context};
  ThePool().Run(threads, tasks, job);
  if (job.failure) std::rethrow_exception(job.failure);
}

}  // namespace infini::ops
