// Sorting by unsigned keys, which every type is first turned into.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <span>

namespace infini::cpu {

// Ordered by key, and then by index.
struct Keyed {
  uint64_t key;
  int64_t index;

  bool operator<(const Keyed& other) const {
    return key != other.key ? key < other.key : index < other.index;
  }
};

inline constexpr uint64_t kKeySignBit = uint64_t{1} << 63;

// Keys rise with the values. The zeros are equal, and NaN is the largest.
inline uint64_t KeyOf(uint64_t x) { return x; }
inline uint64_t KeyOf(int64_t x) { return static_cast<uint64_t>(x) ^ kKeySignBit; }
inline uint64_t KeyOf(double x) {
  const uint64_t magnitude = std::bit_cast<uint64_t>(x) & ~kKeySignBit;
  const uint64_t negative = -(std::bit_cast<uint64_t>(x) >> 63);
  return std::isnan(x) ? ~uint64_t{0} : kKeySignBit + ((magnitude ^ negative) - negative);
}

// Equal keys must come in the order of their indices. `spare` has room for as many entries.
void SortKeyed(std::span<Keyed> entries, Keyed* spare);

}  // namespace infini::cpu
