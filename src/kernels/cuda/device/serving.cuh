// What the kernels of serving.h share.
#pragma once

#include "kernels/cuda/device/elements.cuh"
#include "kernels/cuda/device/serving.h"

namespace infini::cuda {

INFINI_DEVICE int64_t OffsetIn(const Strided& x, int64_t a, int64_t b = 0, int64_t c = 0,
                               int64_t d = 0) {
  return a * x.strides[0] + b * x.strides[1] + c * x.strides[2] + d * x.strides[3];
}

template <typename Wide = float>
INFINI_DEVICE Wide Read(const Strided& x, int64_t a, int64_t b = 0, int64_t c = 0, int64_t d = 0) {
  return LoadAs<Wide>({x.data, x.type}, OffsetIn(x, a, b, c, d));
}

template <typename Wide>
INFINI_DEVICE void Write(Wide value, const Strided& x, int64_t a, int64_t b = 0, int64_t c = 0,
                         int64_t d = 0) {
  StoreAs(Target{x.data, x.type}, OffsetIn(x, a, b, c, d), value);
}

// One thread's part in the checks of a block.
class Checker {
 public:
  INFINI_DEVICE explicit Checker(ops::Finding* error_flag) : error_flag_(error_flag) {}

  template <typename Fault>
  INFINI_DEVICE bool Require(bool holds, Fault fault, int64_t value, int64_t limit) {
    if (holds) return true;
    Report(error_flag_, value, limit * kFaultKinds + static_cast<int64_t>(fault));
    has_fault_ = true;
    return false;
  }

  // The starts of sequences must rise from 0 to at most `tokens`.
  template <typename Fault>
  INFINI_DEVICE void RequireStarts(const Strided& starts, int64_t sequences, int64_t tokens,
                                   Fault fault) {
    if (starts.data == nullptr) return;
    for (int64_t index = ThreadInBlock(); index <= sequences; index += kBlockSize) {
      const auto start = Read<int64_t>(starts, index);
      const bool rises = index == 0 ? start == 0 : start >= Read<int64_t>(starts, index - 1);
      Require(rises && start <= tokens, fault, start, tokens);
    }
  }

  // All threads must call it. Gives whether none has met a fault, and leaves that as the verdict.
  INFINI_DEVICE bool Conclude(void* workspace) const {
    const bool is_sound = AcrossBlock(has_fault_ ? 1.0F : 0.0F, Largest{}) == 0;
    if (ThreadInBlock() == 0) *static_cast<int*>(workspace) = is_sound ? 1 : 0;
    return is_sound;
  }

 private:
  ops::Finding* error_flag_;
  bool has_fault_ = false;
};

INFINI_DEVICE bool IsSound(const void* workspace) {
  return *static_cast<const int*>(workspace) != 0;
}

}  // namespace infini::cuda
