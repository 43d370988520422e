#include "hidden_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <map>

// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" [[gnu::weak]] void __asan_poison_memory_region(const volatile void*, size_t);
extern "C" [[gnu::weak]] void __asan_unpoison_memory_region(const volatile void*, size_t);
// NOLINTEND(bugprone-reserved-identifier)

namespace sim {
namespace {

std::map<const char*, size_t>& Exposed() {
  static auto& exposed = *new std::map<const char*, size_t>;
  return exposed;
}

size_t PageBytes() { return static_cast<size_t>(getpagesize()); }
size_t RestOfPage(size_t bytes) { return -bytes % PageBytes(); }

// With a guard page at each end.
size_t MappedBytes(size_t bytes) { return bytes + RestOfPage(bytes) + 2 * PageBytes(); }

}  // namespace

char* MapHidden(size_t bytes) {
  void* mapped = mmap(nullptr, MappedBytes(bytes), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  char* start = static_cast<char*>(mapped) + PageBytes();
  Expose(start, bytes);
  std::memset(start, 0xff, bytes);
  if (__asan_poison_memory_region) __asan_poison_memory_region(start + bytes, RestOfPage(bytes));
  return start;
}

void UnmapHidden(const char* start, size_t bytes) {
  if (__asan_unpoison_memory_region)
    __asan_unpoison_memory_region(start + bytes, RestOfPage(bytes));
  Exposed().erase(start);
  munmap(const_cast<char*>(start) - PageBytes(), MappedBytes(bytes));
}

void Expose(const char* start, size_t bytes) {
  if (Exposed().emplace(start, bytes).second) {
    mprotect(const_cast<char*>(start), bytes, PROT_READ | PROT_WRITE);
  }
}

void HideAll() {
  for (const auto& [start, bytes] : Exposed()) {
    mprotect(const_cast<char*>(start), bytes, PROT_NONE);
  }
  Exposed().clear();
}

}  // namespace sim
