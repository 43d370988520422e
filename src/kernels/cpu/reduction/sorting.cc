#include "kernels/cpu/reduction/sorting.h"

#include <algorithm>
#include <array>
#include <numeric>

namespace infini::cpu {

// A radix sort over only the bits in which the keys differ.
void SortKeyed(std::span<Keyed> entries, Keyed* spare) {
  constexpr size_t kFewestForRadix = 96;
  constexpr int kDigitBits = 8;
  constexpr uint64_t kDigitMask = (1 << kDigitBits) - 1;
  if (entries.size() < kFewestForRadix) return std::sort(entries.begin(), entries.end());
  uint64_t differing = 0;
  for (const Keyed& entry : entries) {
    differing |= entry.key ^ entries[0].key;
  }
  std::span<Keyed> source = entries;
  std::span<Keyed> target(spare, entries.size());
  while (differing != 0) {
    const int shift = std::countr_zero(differing);
    differing &= ~(kDigitMask << shift);
    std::array<size_t, kDigitMask + 1> places{};
    for (const Keyed& entry : source) {
      ++places[(entry.key >> shift) & kDigitMask];
    }
    std::exclusive_scan(places.begin(), places.end(), places.begin(), size_t{0});
    for (const Keyed& entry : source) {
      target[places[(entry.key >> shift) & kDigitMask]++] = entry;
    }
    std::swap(source, target);
  }
  if (source.data() != entries.data()) std::ranges::copy(source, entries.begin());
}

}  // namespace infini::cpu
