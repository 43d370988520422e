#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "infini/ops/attributes.h"
#include "kernels/cpu/simd/microkernels.h"

namespace infini::cpu {

// The float32 kernel; null if the operator has no vector form.
UnaryKernel FindUnaryKernel(std::string_view op);

// A fused activation. Bounds are applied in registers by the microkernel; any other function by
// ApplyRest, while the result is still in the cache.
class Activation {
 public:
  Activation() = default;
  explicit Activation(const ops::Attributes& attributes);

  const Bounds* bounds() const { return bounds_ ? &*bounds_ : nullptr; }

  void ApplyRest(float* data, int64_t pitch, int64_t rows, int64_t columns) const {
    if (kernel_ != nullptr)
      kernel_({data, pitch, data, pitch, rows, columns, parameters_.data(), false});
  }

 private:
  std::optional<Bounds> bounds_;
  UnaryKernel kernel_ = nullptr;
  std::vector<float> parameters_;
};

}  // namespace infini::cpu
