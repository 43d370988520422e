#pragma once

#include <algorithm>
#include <array>

#include "ops/host/elements.h"

namespace infini::ops {

struct StridedVector {
  const void* data;
  int64_t offset;
  int64_t step;
};

// The inner product of the reference kernels.
template <typename Wide>
Wide Dot(DataType a_type, const StridedVector& a, DataType b_type, const StridedVector& b,
         int64_t length) {
  Wide sum = 0;
  for (int64_t done = 0; done < length; done += kChunk) {
    const int64_t count = std::min(kChunk, length - done);
    std::array<Wide, kChunk> left;
    std::array<Wide, kChunk> right;
    Load(a_type, a.data, a.offset + done * a.step, a.step, count, left.data());
    Load(b_type, b.data, b.offset + done * b.step, b.step, count, right.data());
    for (int64_t i = 0; i < count; ++i) {
      sum = Add(sum, Multiply(left[i], right[i]));
    }
  }
  return sum;
}

template <typename Wide>
Wide Dot(DataType dtype, const StridedVector& a, const StridedVector& b, int64_t length) {
  return Dot<Wide>(dtype, a, dtype, b, length);
}

}  // namespace infini::ops
