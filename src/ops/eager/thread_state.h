// What each thread keeps between eager calls. All of it is bounded.
#pragma once

#include <array>
#include <memory>

#include "infini/ops/function.h"
#include "ops/eager/step.h"

namespace infini::ops {

// The most recently used invocations, compared by their whole keys.
class CallCache {
 public:
  using Pointer = std::shared_ptr<const Invocation>;

  // Where the function's latest invocation is kept, which is then the one for these arguments.
  // A caller may move it out while it runs, and put it back. `slots` gets the data pointers.
  Pointer& Get(const Function& function, const Config& config, ArgumentList arguments,
               Slots& slots);
  [[gnu::noinline]] void DropIf(const std::function<bool(const Invocation&)>& is_unwanted);

 private:
  static constexpr int kSetBits = 7;
  static constexpr size_t kWays = 4;

  struct Entry {
    uint64_t hash = 0;
    Pointer invocation;
  };

  [[gnu::noinline]] Pointer Search(const Function& function, const Config& config,
                                   ArgumentList arguments, Slots& slots);

  // Within a set, the most recently used comes first.
  std::array<std::array<Entry, kWays>, size_t{1} << kSetBits> sets_;
  // By the function's address. It spares a repeated call the hash.
  std::array<Pointer, 128> latest_;
  uint64_t registered_kernels_ = 0;
};

struct ThreadState {
  CallCache cache;
  rt::Buffer spare_workspace;
  std::string_view last_kernel;
  std::string_view substitute;  // From NoteSubstitute.
};

ThreadState& ThisThread();

// The workspace of a call that was lent none.
class OwnWorkspace {
 public:
  OwnWorkspace(ThreadState& state, size_t bytes, Device device, void* stream);
  OwnWorkspace(const OwnWorkspace&) = delete;
  OwnWorkspace& operator=(const OwnWorkspace&) = delete;
  ~OwnWorkspace();

  std::byte* data() const { return buffer_.data(); }

 private:
  rt::Buffer& spare_;
  rt::Buffer buffer_;
  Device device_;
};

}  // namespace infini::ops
