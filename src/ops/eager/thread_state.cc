#include "ops/eager/thread_state.h"

#include <algorithm>
#include <utility>

#include "base/os/os.h"
#include "infini/ops/substitute.h"
#include "ops/builtin.h"
#include "ops/eager/invocation.h"

namespace infini::ops {
namespace {

// A larger workspace is freed after its call.
constexpr size_t kMaxSpareBytes = size_t{64} << 20;

// Not a thread_local object, which would be gone by the time that a caller's destructors run.
thread_local ThreadState* this_thread = nullptr;

[[gnu::noinline]] ThreadState& CreateThreadState() {
  static const os::ThreadExitHook release(
      [](void*) { delete std::exchange(this_thread, nullptr); });
  this_thread = new ThreadState;
  release.Arm();
  return *this_thread;
}

}  // namespace

ThreadState& ThisThread() { return this_thread != nullptr ? *this_thread : CreateThreadState(); }

void NoteSubstitute(std::string_view kernel_name) { ThisThread().substitute = kernel_name; }

std::string_view TakeSubstitute() { return std::exchange(ThisThread().substitute, {}); }

CallCache::Pointer& CallCache::Get(const Function& function, const Config& config,
                                   ArgumentList arguments, Slots& slots) {
  if (const uint64_t count = RegisteredKernelCount(); count != registered_kernels_) [[unlikely]] {
    DropIf([](const Invocation&) { return true; });
    registered_kernels_ = count;
  }
  Config resolved = config;
  resolved.set_thread_count(ThreadsOf(config));
  Pointer& latest =
      latest_[reinterpret_cast<uintptr_t>(&function) / sizeof(Function) % latest_.size()];
  if (!latest || !latest->Serves(function, resolved, arguments, slots)) [[unlikely]] {
    latest = Search(function, resolved, arguments, slots);
  }
  return latest;
}

CallCache::Pointer CallCache::Search(const Function& function, const Config& config,
                                     ArgumentList arguments, Slots& slots) {
  const uint64_t hash = CallKey::Hash(reinterpret_cast<uintptr_t>(&function), arguments);
  std::array<Entry, kWays>& set = sets_[hash >> (64 - kSetBits)];
  auto* found = std::ranges::find_if(set, [&](const Entry& entry) {
    return entry.hash == hash && entry.invocation &&
           entry.invocation->Serves(function, config, arguments, slots);
  });
  if (found == set.end()) {
    found = &set.back();
    *found = {hash, std::make_shared<const Invocation>(function, config, arguments)};
    found->invocation->key().Matches(arguments, slots);
  }
  std::rotate(set.begin(), found, found + 1);
  return set.front().invocation;
}

void CallCache::DropIf(const std::function<bool(const Invocation&)>& is_unwanted) {
  const auto drop = [&](Pointer& invocation) {
    if (invocation && is_unwanted(*invocation)) invocation = nullptr;
  };
  std::ranges::for_each(latest_, drop);
  for (std::array<Entry, kWays>& set : sets_) {
    std::ranges::for_each(set, drop, &Entry::invocation);
  }
}

OwnWorkspace::OwnWorkspace(ThreadState& state, size_t bytes, Device device, void* stream)
    : spare_(state.spare_workspace), device_(device) {
  if (!device.is_cpu()) {
    buffer_ = rt::Buffer::OnStream(bytes, device, stream, stream);
    return;
  }
  buffer_ = std::exchange(spare_, {});
  if (buffer_.size() >= bytes) return;
  buffer_ = {};
  buffer_ = rt::Buffer(bytes);
}

OwnWorkspace::~OwnWorkspace() {
  if (device_.is_cpu() && buffer_.size() <= kMaxSpareBytes) {
    spare_ = std::move(buffer_);
  }
}

}  // namespace infini::ops
