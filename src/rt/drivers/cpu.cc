#include "rt/drivers/cpu.h"

#include <sys/mman.h>

#include <cstdlib>
#include <cstring>

#include "base/format.h"

namespace infini::rt {
namespace {

constexpr size_t kHugePageBytes = size_t{2} << 20;

class HostDriver final : public Driver {
 public:
  int DeviceCount() override { return 1; }

  void* Allocate(int /*device_index*/, size_t bytes) override {
    // Huge pages spare large tensors most of their page faults and TLB misses.
    const bool is_large = bytes >= kHugePageBytes;
    void* memory = nullptr;
    if (posix_memalign(&memory, is_large ? kHugePageBytes : kAlignment, bytes) != 0) {
      Fail("out of memory: cannot allocate {} bytes on the CPU", bytes);
    }
#ifdef MADV_HUGEPAGE
    if (is_large) madvise(memory, bytes - bytes % kHugePageBytes, MADV_HUGEPAGE);
#endif
    return memory;
  }

  void Free(int /*device_index*/, void* pointer) noexcept override { std::free(pointer); }

  void* CreateStream(int /*device_index*/) override { return nullptr; }
  void DestroyStream(int /*device_index*/, void* /*stream*/) noexcept override {}
  void Synchronize(int /*device_index*/, void* /*stream*/) override {}

  void Copy(int /*device_index*/, void* destination, const void* source, size_t bytes,
            CopyKind /*kind*/, void* /*stream*/) override {
    if (bytes > 0) std::memcpy(destination, source, bytes);
  }
};

}  // namespace

std::shared_ptr<Driver> CpuDriver() {
  static const auto driver = std::make_shared<HostDriver>();
  return driver;
}

}  // namespace infini::rt
