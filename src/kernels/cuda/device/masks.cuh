// Attention masks, which are bool or are added to the scores.
#pragma once

#include "kernels/cuda/device/elements.cuh"

namespace infini::cuda {

// Whether so many entries all hide their keys. It is serial, so ask only once a softmax is NaN.
INFINI_DEVICE bool HidesAllKeys(Source mask, int64_t offset, int64_t step, int64_t count) {
  if (mask.data == nullptr) return count == 0;
  const float hidden = mask.type == DataType::kBool ? 0 : -INFINITY;
  for (int64_t key = 0; key < count; ++key) {
    if (LoadAs<float>(mask, offset + key * step) != hidden) return false;
  }
  return true;
}

}  // namespace infini::cuda
