#include <algorithm>
#include <atomic>
#include <charconv>
#include <cstdlib>
#include <string>

#include "base/format.h"
#include "base/os/os.h"
#include "infini/ops/cpu.h"
#include "ops/host/cgroup.h"
#include "ops/host/parallel.h"

namespace infini::ops {
namespace {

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
  const int64_t cores = std::min(os::CoreCount(), CgroupCores("/").value_or(kMaxThreads));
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
