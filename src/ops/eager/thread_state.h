// What each thread keeps between eager calls. All of it is bounded.
#pragma once

#include <array>
#include <memory>

#include "infini/ops/function.h"

namespace infini::ops {

// The most recently used invocations, compared by their whole keys.
class CallCache {
 public:
  // The result is valid until the next use of the cache.
  const std::shared_ptr<const Invocation>& Get(const Function& function, const Config& config,
                                               ArgumentList arguments);
  void Drop(const Function& function);

 private:
  static constexpr int kSetBits = 7;
  static constexpr size_t kWays = 4;

  struct Entry {
    uint64_t hash = 0;
    std::shared_ptr<const Invocation> invocation;
  };

  // Within a set, the most recently used comes first.
  std::array<std::array<Entry, kWays>, size_t{1} << kSetBits> sets_;
  uint64_t registered_kernels_ = 0;
};

struct ThreadState {
  CallCache cache;
  rt::Buffer spare_workspace;
  const Kernel* last_kernel = nullptr;
};

ThreadState& ThisThread();

// The workspace of a call that was lent none.
class OwnWorkspace {
 public:
  OwnWorkspace(size_t bytes, Device device, void* stream);
  OwnWorkspace(const OwnWorkspace&) = delete;
  OwnWorkspace& operator=(const OwnWorkspace&) = delete;
  ~OwnWorkspace();

  std::byte* data() const { return buffer_.data(); }
  // Waits for a device's work, since the memory is about to be freed.
  void Finish() const;

 private:
  rt::Buffer buffer_;
  Device device_;
  void* stream_;
};

}  // namespace infini::ops
