#include "kernels/cpu/activation.h"

#include <limits>

namespace infini::cpu {

UnaryKernel FindUnaryKernel(std::string_view op) {
  const Named<UnaryKernel>* entry = Simd().elementwise->unary;
  while (entry->op != nullptr && op != entry->op) {
    ++entry;
  }
  return entry->kernels[kFloat32];
}

Activation::Activation(const ops::Attributes& attributes) {
  const std::string& name = attributes.GetString("activation");
  const ops::Floats& parameters = attributes.GetFloats("activation_parameters");
  parameters_.assign(parameters.begin(), parameters.end());
  if (name == "relu") {
    bounds_ = {0, std::numeric_limits<float>::infinity()};
  } else if (name == "clamp") {
    bounds_ = {parameters_[0], parameters_[1]};
  } else {
    kernel_ = FindUnaryKernel(name);
  }
}

}  // namespace infini::cpu
