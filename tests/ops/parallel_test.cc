#include "ops/host/parallel.h"

#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <thread>
#include <vector>

#include "support/errors.h"

namespace infini::ops {
namespace {

// Each task runs once, and no two running tasks share a worker number.
bool RunsEachTaskOnce(int threads, int64_t tasks) {
  std::vector<int> runs(tasks);
  std::vector<std::atomic<bool>> is_busy(threads);
  std::atomic<bool> clashed{false};
  ParallelFor(threads, tasks, [&](int64_t task, int worker) {
    if (is_busy.at(worker).exchange(true)) clashed = true;
    ++runs[task];
    is_busy[worker] = false;
  });
  return !clashed && std::ranges::count(runs, 1) == tasks;
}

// Ends only if two threads are in it at once.
void MeetInTwoThreads() {
  std::atomic<int> arrived{0};
  ParallelFor(2, 2, [&](int64_t, int) {
    for (++arrived; arrived < 2;) {
      std::this_thread::yield();
    }
  });
}

TEST(Pool, RunsEachTaskOnce) {
  for (const int threads : {1, 2, 3, 8}) {
    for (const int64_t tasks : {0, 1, 2, 7, 1000}) {
      EXPECT_TRUE(RunsEachTaskOnce(threads, tasks)) << threads << " threads, " << tasks << " tasks";
    }
  }
}

TEST(Pool, ServesConcurrentCallers) {
  std::atomic<int> failures{0};
  std::vector<std::thread> callers(4);
  for (std::thread& caller : callers) {
    caller = std::thread([&] {
      for (int turn = 0; turn < 300; ++turn) {
        failures += RunsEachTaskOnce(3, 17) ? 0 : 1;
      }
    });
  }
  std::ranges::for_each(callers, &std::thread::join);
  EXPECT_EQ(failures, 0);
}

TEST(Pool, RethrowsAndCarriesOn) {
  const auto fail_once = [](int64_t task, int) {
    if (task == 77) throw Error("task 77");
  };
  EXPECT_THAT([&] { ParallelFor(4, 100, fail_once); }, test::FailsWith("task 77"));
  EXPECT_TRUE(RunsEachTaskOnce(4, 100));
}

TEST(Pool, HasThreadsAgainAfterFork) {
  MeetInTwoThreads();
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    MeetInTwoThreads();
    _exit(0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace infini::ops
