#include "kernels/cpu/float_types.h"

#include "kernels/cpu/elementwise/map_program.h"

namespace infini::cpu {

const float* Widen(const void* data, FloatType type, int64_t count, float* scratch) {
  if (type == kFloat32 || data == nullptr) return static_cast<const float*>(data);
  static const std::array kernels = {
      FindMapKernel("cast", rt::DataType::kFloat16, rt::DataType::kFloat32),
      FindMapKernel("cast", rt::DataType::kBFloat16, rt::DataType::kFloat32)};
  kernels[type == kFloat16 ? 0 : 1]({{data}, {}, scratch, 0, 1, count, nullptr, false, nullptr});
  return scratch;
}

}  // namespace infini::cpu
