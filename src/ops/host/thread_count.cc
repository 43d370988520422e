#include <sched.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <thread>

#include "base/arithmetic.h"
#include "infini/ops/cpu.h"
#include "ops/host/parallel.h"

namespace infini::ops {
namespace {

int64_t AffinityCores() {
#ifdef __linux__
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof(mask), &mask) == 0) return CPU_COUNT(&mask);
#endif
  return std::thread::hardware_concurrency();
}

int64_t QuotaCores(int64_t quota, int64_t period) {
  return quota > 0 && period > 0 ? CeilDivide(quota, period) : kMaxThreads;
}

// The tightest quota of this process's group and those above it.
int64_t CgroupV2Cores() {
  std::filesystem::path group;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (line.starts_with("0::/")) group = line.substr(4);
  }
  int64_t cores = kMaxThreads;
  for (;; group = group.parent_path()) {
    int64_t quota = 0;
    int64_t period = 0;
    std::ifstream("/sys/fs/cgroup" / group / "cpu.max") >> quota >> period;
    cores = std::min(cores, QuotaCores(quota, period));
    if (group == group.parent_path()) return cores;
  }
}

int64_t CgroupV1Cores() {
  int64_t quota = 0;
  int64_t period = 0;
  std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> quota;
  std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period;
  return QuotaCores(quota, period);
}

int InitialThreadCount() {
  const char* variable = std::getenv("INFINI_NUM_THREADS");
  const std::string_view text = variable != nullptr ? variable : "";
  if (text.empty()) return DefaultThreadCount();
  int count = 0;
  const char* end = variable + text.size();
  if (std::from_chars(variable, end, count).ptr != end || count < 1 || count > kMaxThreads) {
    Fail(Error::Kind::kArgument, "INFINI_NUM_THREADS is \"{}\"; use a number from 1 to {}", text,
         kMaxThreads);
  }
  return count;
}

std::atomic<int> thread_count{0};  // 0 until first used.

[[gnu::noinline]] int InitializeThreadCount() {
  int unset = 0;
  thread_count.compare_exchange_strong(unset, InitialThreadCount());
  return thread_count;
}

}  // namespace

int DefaultThreadCount() {
  const int64_t cores = std::min({AffinityCores(), CgroupV2Cores(), CgroupV1Cores()});
  return static_cast<int>(std::clamp<int64_t>(cores, 1, kMaxThreads));
}

int ThreadCount() {
  const int count = thread_count;
  return count != 0 ? count : InitializeThreadCount();
}

void SetThreadCount(int count) { thread_count = CheckThreadCount(count); }

int CheckThreadCount(int count) {
  if (count < 1 || count > kMaxThreads) {
    Fail(Error::Kind::kArgument, "the number of threads must be from 1 to {}, but is {}",
         kMaxThreads, count);
  }
  return count;
}

}  // namespace infini::ops
