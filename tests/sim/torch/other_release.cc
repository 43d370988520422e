// A libtorch_cpu.so that has nothing but its version, which is 1.2.3.
#include <cstdint>

extern "C" [[gnu::visibility("default")]] uint64_t
aoti_torch_abi_version() {  // NOLINT(readability-identifier-naming)
  return uint64_t{0x010203} << 40;
}
