// Integer arithmetic on sizes.
#pragma once

#include <cstdint>

#include "base/format.h"
#include "infini/arithmetic.h"

namespace infini {

inline int64_t CheckedAdd(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) Fail("the size {} + {} overflows 64 bits", a, b);
  return sum;
}

inline int64_t CheckedMultiply(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) Fail("the size {} * {} overflows 64 bits", a, b);
  return product;
}

}  // namespace infini
