#include "ops/eager/thread_state.h"

#include <pthread.h>

#include <algorithm>
#include <utility>

#include "ops/builtin.h"
#include "ops/eager/invocation.h"

namespace infini::ops {
namespace {

// A larger workspace is freed after its call.
constexpr size_t kMaxSpareBytes = size_t{64} << 20;

// Not a thread_local object, which would be gone by the time that a caller's destructors run.
thread_local ThreadState* this_thread = nullptr;

ThreadState& CreateThreadState() {
  static const pthread_key_t key = [] {
    pthread_key_t created{};
    pthread_key_create(&created, [](void*) { delete std::exchange(this_thread, nullptr); });
    return created;
  }();
  this_thread = new ThreadState;
  pthread_setspecific(key, this_thread);
  return *this_thread;
}

}  // namespace

ThreadState& ThisThread() { return this_thread != nullptr ? *this_thread : CreateThreadState(); }

const std::shared_ptr<const Invocation>& CallCache::Get(const Function& function,
                                                        const Config& config,
                                                        ArgumentList arguments) {
  if (const uint64_t count = RegisteredKernelCount(); count != registered_kernels_) {
    sets_ = {};
    registered_kernels_ = count;
  }
  const int threads = ThreadsOf(config);
  const uint64_t hash = CallKey::Hash(reinterpret_cast<uintptr_t>(&function), arguments);
  std::array<Entry, kWays>& set = sets_[hash >> (64 - kSetBits)];
  auto* found = std::ranges::find_if(set, [&](const Entry& entry) {
    const Invocation* held = entry.invocation.get();
    return entry.hash == hash && held != nullptr && &held->function() == &function &&
           held->config().thread_count() == threads &&
           held->config().implementation() == config.implementation() &&
           held->key().Matches(arguments);
  });
  if (found == set.end()) {
    Config resolved = config;
    resolved.set_thread_count(threads);
    found = &set.back();
    *found = {hash, std::make_shared<const Invocation>(function, resolved, arguments)};
  }
  std::rotate(set.begin(), found, found + 1);
  return set.front().invocation;
}

void CallCache::Drop(const Function& function) {
  for (std::array<Entry, kWays>& set : sets_) {
    for (Entry& entry : set) {
      if (entry.invocation && &entry.invocation->function() == &function) entry = {};
    }
  }
}

OwnWorkspace::OwnWorkspace(size_t bytes, Device device, void* stream)
    : device_(device), stream_(stream) {
  if (device.is_cpu()) buffer_ = std::exchange(ThisThread().spare_workspace, {});
  if (buffer_.size() >= bytes) return;
  buffer_ = {};
  buffer_ = rt::Buffer(bytes, device);
}

OwnWorkspace::~OwnWorkspace() {
  if (device_.is_cpu() && buffer_.size() <= kMaxSpareBytes) {
    ThisThread().spare_workspace = std::move(buffer_);
  }
}

void OwnWorkspace::Finish() const {
  if (!device_.is_cpu()) rt::DriverFor(device_)->Synchronize(device_.index(), stream_);
}

}  // namespace infini::ops
