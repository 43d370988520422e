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
