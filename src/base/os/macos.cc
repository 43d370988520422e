// This has been compiled and linked, but has not run.
#include <sys/sysctl.h>
#include <unistd.h>

#include <thread>

#include "base/os/os.h"

namespace infini::os {
namespace {

// 0 for a name that the system lacks. A value of 32 bits fills the low half.
int64_t SystemNumber(const char* name) {
  int64_t value = 0;
  size_t size = sizeof(value);
  return sysctlbyname(name, &value, &size, nullptr, 0) == 0 ? value : 0;
}

}  // namespace

std::string PathOfLibrary(void* /*library*/) { return ""; }
void PreferHugePages(void* /*memory*/, size_t /*bytes*/) {}
void OnExit(void (*function)(int)) {
  static void (*only)(int) = function;
  std::atexit([] { only(0); });
}

void TrimHeap() {}

size_t FreeMemoryBytes() { return SystemNumber("vm.page_free_count") * sysconf(_SC_PAGESIZE); }

// The fast ones, since a step waits for its slowest thread.
int64_t CoreCount() {
  const int64_t fast = SystemNumber("hw.perflevel0.logicalcpu");
  return fast > 0 ? fast : std::thread::hardware_concurrency();
}

int64_t Level2CacheBytes() { return SystemNumber("hw.l2cachesize"); }

bool Has(ArmFeature feature) {
  switch (feature) {
    case ArmFeature::kDotProduct: return SystemNumber("hw.optional.arm.FEAT_DotProd") != 0;
    case ArmFeature::kInt8MatMul: return SystemNumber("hw.optional.arm.FEAT_I8MM") != 0;
    case ArmFeature::kBFloat16: return SystemNumber("hw.optional.arm.FEAT_BF16") != 0;
  }
  return false;
}

bool RequestTileRegisters() { return false; }

}  // namespace infini::os
