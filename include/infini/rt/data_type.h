#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "infini/export.h"

namespace infini::rt {

// Numbers are only ever appended.
enum class DataType : std::int8_t {
  kInt8 = 0,
  kInt16 = 1,
  kInt32 = 2,
  kInt64 = 3,
  kUInt8 = 4,
  kUInt16 = 5,
  kUInt32 = 6,
  kUInt64 = 7,
  kFloat16 = 8,
  kBFloat16 = 9,
  kFloat32 = 10,
  kFloat64 = 11,
  kBool = 12,  // One byte; anything but 0 is true.
};

INFINI_API std::size_t SizeOf(DataType dtype);

// NumPy's spelling: "float32", "bfloat16", "bool".
INFINI_API std::string_view NameOf(DataType dtype);

// The inverse of NameOf. Throws Error for an unknown name.
INFINI_API DataType DataTypeFromName(std::string_view name);

constexpr bool IsSignedInteger(DataType dtype) { return dtype <= DataType::kInt64; }
constexpr bool IsInteger(DataType dtype) { return dtype <= DataType::kUInt64; }
constexpr bool IsFloat(DataType dtype) {
  return dtype >= DataType::kFloat16 && dtype <= DataType::kFloat64;
}

}  // namespace infini::rt
