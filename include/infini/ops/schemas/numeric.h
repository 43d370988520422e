// Fourier transforms and random numbers.
#pragma once

#include "infini/ops/schemas/schema.h"

namespace infini::schema {

struct Dft {
  static constexpr const char* kName = "dft";
  enum Input : std::size_t { kInput, kAxis, kLength };
  static Parameters Inputs() { return {{"input"}, ShapeOperand("axis"), ShapeOperand("length")}; }
};

struct Random {
  static constexpr const char* kName = "random";
  enum Input : std::size_t { kKey, kShape };
  static Parameters Inputs() { return {{"key"}, ShapeOperand("shape")}; }
};

}  // namespace infini::schema

namespace infini::ops {

// The attributes of dft.
struct FourierSettings {
  bool is_inverse;
  bool is_one_sided;

  explicit FourierSettings(const Attributes& attributes)
      : is_inverse(attributes.GetBool("inverse")), is_one_sided(attributes.GetBool("one_sided")) {}

  bool gives_half_spectrum() const { return is_one_sided && !is_inverse; }
  bool takes_half_spectrum() const { return is_one_sided && is_inverse; }
};

}  // namespace infini::ops
