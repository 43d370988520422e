// Random numbers as a pure function of a key and a position.
#pragma once

#include <cmath>
#include <cstdint>

#include "infini/ops/host_device.h"
#include "infini/rt/data_type.h"

namespace infini::ops {

// The output function of SplitMix64.
INFINI_HOST_DEVICE inline std::uint64_t Scramble(std::uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

// From 0 to below 1, with `digits` binary digits.
INFINI_HOST_DEVICE inline double UniformAt(std::uint64_t key, std::uint64_t position, int digits) {
  const std::uint64_t bits = Scramble(key + position * 0x9e3779b97f4a7c15);
  return static_cast<double>(static_cast<std::int64_t>(bits >> (64 - digits))) *
         (1 / static_cast<double>(std::int64_t{1} << digits));
}

INFINI_HOST_DEVICE inline double NormalAt(std::uint64_t key, std::uint64_t position) {
  constexpr double kTurn = 6.283185307179586;
  const double radius = std::sqrt(-2 * std::log(1 - UniformAt(key, 2 * position, 53)));
  return radius * std::cos(kTurn * UniformAt(key, 2 * position + 1, 53));
}

// So few that rounding to the type cannot give 1.
inline int DigitsOf(rt::DataType dtype) {
  switch (dtype) {
    case rt::DataType::kBFloat16: return 8;
    case rt::DataType::kFloat16: return 11;
    case rt::DataType::kFloat32: return 24;
    default: return 53;
  }
}

}  // namespace infini::ops
