#pragma once

#include "kernels/cuda/device/elements.cuh"
#include "kernels/cuda/device/movement.h"

namespace infini::cuda {

// Adds to `offset` what the indices from `first` on select. Gives false if one is out of range.
INFINI_DEVICE bool FollowIndices(const Indices& indices, int64_t first, int64_t& offset) {
  for (int axis = 0; axis < indices.depth; ++axis) {
    const auto position = LoadAs<int64_t>(indices.source, first + axis * indices.step);
    const int64_t size = indices.sizes[axis];
    if (position < -size || position >= size) {
      Report(indices.error_flag, position, size);
      return false;
    }
    offset += (position < 0 ? position + size : position) * indices.strides[axis];
  }
  return true;
}

}  // namespace infini::cuda
