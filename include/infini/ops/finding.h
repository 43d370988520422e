#pragma once

#include <cstdint>

namespace infini::ops {

// Bad data that a kernel met on its device: a number, and the limit that it broke.
struct alignas(16) Finding {
  static constexpr std::int64_t kNothing = INT64_MIN;

  std::int64_t value = 0;
  std::int64_t limit = kNothing;

  bool is_empty() const { return limit == kNothing; }
};

}  // namespace infini::ops
