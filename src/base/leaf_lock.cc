#include "base/leaf_lock.h"

#include "base/os/os.h"

namespace infini {
namespace {

constinit std::mutex leaf_mutex;

void Lock() { leaf_mutex.lock(); }
void Unlock() { leaf_mutex.unlock(); }

[[maybe_unused]] const bool kWaitsAtFork = []() noexcept {
  os::OnFork(Lock, Unlock, Unlock);
  return true;
}();

}  // namespace

std::unique_lock<std::mutex> LeafLock() { return std::unique_lock(leaf_mutex); }

}  // namespace infini
