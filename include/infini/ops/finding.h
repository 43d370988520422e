#pragma once

#include <cstdint>

namespace infini::ops {

// A device error flag: the number that a kernel found out of range, and the limit that it broke.
struct alignas(16) Finding {
  static constexpr std::int64_t kNothing = INT64_MIN;

  std::int64_t value = 0;
  std::int64_t limit = kNothing;

  bool is_empty() const { return limit == kNothing; }
};

}  // namespace infini::ops
