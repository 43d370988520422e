#include "kernels/cpu/float_types.h"

namespace infini::cpu {

void CopyRun(FloatType type, const void* source, int64_t source_step, void* target,
             int64_t target_step, int64_t count) {
  const auto copy_as = [&]<typename Word>(Word) {
    for (int64_t i = 0; i < count; ++i) {
      static_cast<Word*>(target)[i * target_step] =
          static_cast<const Word*>(source)[i * source_step];
    }
  };
  if (type == kFloat32) {
    copy_as(float{});
  } else {
    copy_as(uint16_t{});
  }
}

const float* Widen(const void* data, FloatType type, int64_t count, float* scratch) {
  if (type == kFloat32 || data == nullptr) return static_cast<const float*>(data);
  Simd().elementwise->convert[kFloat32][type](data, scratch, count, false);
  return scratch;
}

}  // namespace infini::cpu
