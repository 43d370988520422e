#include <dlfcn.h>
#include <link.h>
#include <malloc.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "base/os/os.h"

namespace infini::os {

std::string PathOfLibrary(void* library) {
  const link_map* entry = nullptr;
  return dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&entry)) == 0 ? entry->l_name : "";
}

void PreferHugePages(void* memory, size_t bytes) { madvise(memory, bytes, MADV_HUGEPAGE); }

void OnExit(void (*function)(int)) {
  const auto call = [](int status, void* each) { reinterpret_cast<void (*)(int)>(each)(status); };
  on_exit(call, reinterpret_cast<void*>(function));
}

void TrimHeap() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

size_t FreeMemoryBytes() { return sysconf(_SC_AVPHYS_PAGES) * sysconf(_SC_PAGESIZE); }

int64_t CoreCount() {
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof(mask), &mask) == 0) return CPU_COUNT(&mask);
  return std::thread::hardware_concurrency();
}

int64_t Level2CacheBytes() {
#ifdef _SC_LEVEL2_CACHE_SIZE
  return std::max<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 0);
#else
  return 0;
#endif
}

bool Has([[maybe_unused]] ArmFeature feature) {
#ifdef __aarch64__
  // The bits of Linux's ABI, which the headers of old C libraries lack.
  switch (feature) {
    case ArmFeature::kDotProduct: return (getauxval(AT_HWCAP) >> 20 & 1) != 0;
    case ArmFeature::kInt8MatMul: return (getauxval(AT_HWCAP2) >> 13 & 1) != 0;
    case ArmFeature::kBFloat16: return (getauxval(AT_HWCAP2) >> 14 & 1) != 0;
  }
#endif
  return false;
}

bool RequestTileRegisters() {
#ifdef __x86_64__
  constexpr int kRequestPermission = 0x1023;
  constexpr int kTileData = 18;
  return syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
#else
  return false;
#endif
}

}  // namespace infini::os
