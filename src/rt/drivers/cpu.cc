// The host. All work is done when its call returns, so every stream is the null one.

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <cstring>

#include "base/format.h"
#include "base/os/os.h"
#include "rt/drivers/drivers.h"

namespace infini::rt {
namespace {

constexpr size_t kHugePageBytes = size_t{2} << 20;

class HostDriver final : public Driver {
 public:
  int DeviceCount() override { return 1; }
  bool Has(Capability capability) const override { return capability != Capability::kGraphs; }

  void* Allocate(int /*index*/, size_t bytes) override {
    // Huge pages spare large tensors most of their page faults and TLB misses.
    const bool is_large = bytes >= kHugePageBytes;
    void* memory = os::AllocateAligned(bytes, is_large ? kHugePageBytes : kAlignment);
    if (memory == nullptr) {
      Fail(Error::Kind::kOutOfMemory, "out of memory: cannot allocate {} bytes on the CPU", bytes);
    }
    if (is_large) os::PreferHugePages(memory, bytes - bytes % kHugePageBytes);
    return memory;
  }

  void Free(int /*index*/, void* pointer) override { std::free(pointer); }
  void* AllocatePinned(int index, size_t bytes) override { return Allocate(index, bytes); }
  void FreePinned(int index, void* pointer) override { Free(index, pointer); }
  void* AllocateOnStream(int index, size_t bytes, void* /*stream*/) override {
    return Allocate(index, bytes);
  }
  void FreeOnStream(int index, void* pointer, void* /*stream*/) override { Free(index, pointer); }

  MemoryInfo QueryMemory(int /*index*/) override {
    return {os::FreeMemoryBytes(), os::TotalMemoryBytes()};
  }

  void* CreateStream(int /*index*/) override { return nullptr; }
  void DestroyStream(int /*index*/, void* /*stream*/) override {}
  void Synchronize(int /*index*/, void* /*stream*/) override {}

  void Copy(int /*index*/, void* destination, const void* source, size_t bytes, CopyKind /*kind*/,
            void* /*stream*/) override {
    std::memmove(destination, source, bytes);
  }

  void FillNow(int /*index*/, void* destination, int value, size_t bytes) override {
    std::memset(destination, value, bytes);
  }

  void Fill(int index, void* destination, int value, size_t bytes, void* /*stream*/) override {
    FillNow(index, destination, value, bytes);
  }

  void* CreateEvent(int /*index*/, unsigned /*flags*/) override { return new Event; }
  void DestroyEvent(int /*index*/, void* event) override { delete static_cast<Event*>(event); }
  void RecordEvent(int /*index*/, void* event, void* /*stream*/) override {
    *static_cast<Event*>(event) = Clock::now();
  }
  void WaitOnStream(int /*index*/, void* /*stream*/, void* /*event*/) override {}
  void WaitForEvent(int /*index*/, void* /*event*/) override {}
  bool IsEventDone(int /*index*/, void* /*event*/) override { return true; }

  float MillisecondsBetween(int /*index*/, void* start, void* end) override {
    return std::chrono::duration<float, std::milli>(TimeOf(end) - TimeOf(start)).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  using Event = std::atomic<Clock::time_point>;

  static Clock::time_point TimeOf(void* event) {
    const Clock::time_point time = *static_cast<Event*>(event);
    if (time == Clock::time_point()) Fail(Error::Kind::kArgument, "an event was never recorded");
    return time;
  }
};

}  // namespace

std::shared_ptr<Driver> MakeCpuDriver() { return std::make_shared<HostDriver>(); }

}  // namespace infini::rt
