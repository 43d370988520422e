// Uniform random numbers as a pure function of a key and a position.
#pragma once

#include "infini/ops/layout.h"

namespace infini::ops {

// The output function of SplitMix64.
inline uint64_t Scramble(uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

// From 0 to below 1, with `digits` binary digits.
inline double UniformAt(uint64_t key, uint64_t position, int digits) {
  const uint64_t bits = Scramble(key + position * 0x9e3779b97f4a7c15);
  return static_cast<double>(static_cast<int64_t>(bits >> (64 - digits))) *
         (1 / static_cast<double>(int64_t{1} << digits));
}

// So few that rounding to the type cannot give 1.
inline int DigitsOf(DataType dtype) {
  switch (dtype) {
    case DataType::kBFloat16: return 8;
    case DataType::kFloat16: return 11;
    case DataType::kFloat32: return 24;
    default: return 53;
  }
}

}  // namespace infini::ops
