// 16-bit floats as storage types. Conversions round to nearest even and keep NaN and infinities.
#pragma once

#include <cstdint>

#include "infini/export.h"

namespace infini::rt {

struct INFINI_API Float16 {
  std::uint16_t bits;

  static Float16 FromFloat(float value) { return FromDouble(value); }
  static Float16 FromDouble(double value);
  float ToFloat() const;
};

struct INFINI_API BFloat16 {
  std::uint16_t bits;

  static BFloat16 FromFloat(float value) { return FromDouble(value); }
  static BFloat16 FromDouble(double value);
  float ToFloat() const;
};

}  // namespace infini::rt
