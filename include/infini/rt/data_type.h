#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "infini/error.h"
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
  // The storage types, which are moved and converted but not computed in. An element takes one
  // byte, with its value in the low bits, as in ml_dtypes.
  kFloat8E4M3FN = 13,
  kFloat8E4M3FNUZ = 14,
  kFloat8E5M2 = 15,
  kFloat8E5M2FNUZ = 16,
  kFloat8E8M0FNU = 17,
  kFloat4E2M1FN = 18,
  kInt4 = 19,
  kUInt4 = 20,
  kInt2 = 21,
  kUInt2 = 22,
  kFloat6E2M3FN = 23,
  kFloat6E3M2FN = 24,
  // A `const std::string*` to UTF-8 on the host, with null as the empty string.
  kString = 25,
};

namespace detail {

struct TypeRow {
  std::string_view name;
  std::size_t size;
};

// In the order of DataType.
inline constexpr std::array<TypeRow, 26> kTypes = {{
    {"int8", 1},
    {"int16", 2},
    {"int32", 4},
    {"int64", 8},
    {"uint8", 1},
    {"uint16", 2},
    {"uint32", 4},
    {"uint64", 8},
    {"float16", 2},
    {"bfloat16", 2},
    {"float32", 4},
    {"float64", 8},
    {"bool", 1},
    {"float8_e4m3fn", 1},
    {"float8_e4m3fnuz", 1},
    {"float8_e5m2", 1},
    {"float8_e5m2fnuz", 1},
    {"float8_e8m0fnu", 1},
    {"float4_e2m1fn", 1},
    {"int4", 1},
    {"uint4", 1},
    {"int2", 1},
    {"uint2", 1},
    {"float6_e2m3fn", 1},
    {"float6_e3m2fn", 1},
    {"string", sizeof(const std::string*)},
}};

[[noreturn]] inline void RefuseType(const std::string& given) {
  std::string names;
  for (const TypeRow& row : kTypes) {
    names.append(names.empty() ? "" : ", ").append(row.name);
  }
  throw Error("unknown element type " + given + "; use one of " + names, Error::Kind::kType);
}

[[noreturn]] inline void RefuseTypeNumber(int number) { RefuseType(std::to_string(number)); }

constexpr const TypeRow& RowOf(DataType dtype) {
  const auto number = static_cast<std::uint8_t>(dtype);
  if (number >= kTypes.size()) RefuseTypeNumber(number);
  return kTypes[number];
}

template <typename Key, typename Value>
struct LookUp {
  Value (*function)(Key);

  constexpr Value at(Key key) const { return function(key); }
};

}  // namespace detail

constexpr std::size_t SizeOf(DataType dtype) { return detail::RowOf(dtype).size; }

// NumPy's spelling: "float32", "bfloat16", "bool".
constexpr std::string_view NameOf(DataType dtype) { return detail::RowOf(dtype).name; }

// The inverse of NameOf. Throws Error for an unknown name.
constexpr DataType DataTypeFromName(std::string_view name) {
  for (std::size_t number = 0; number < detail::kTypes.size(); ++number) {
    if (detail::kTypes[number].name == name) return static_cast<DataType>(number);
  }
  detail::RefuseType("\"" + std::string(name) + "\"");
}

// The same three functions, as in kDataTypeToSize.at(dtype).
inline constexpr detail::LookUp<DataType, std::size_t> kDataTypeToSize{SizeOf};
inline constexpr detail::LookUp<DataType, std::string_view> kDataTypeToDesc{NameOf};
inline constexpr detail::LookUp<std::string_view, DataType> kStringToDataType{DataTypeFromName};

constexpr bool IsSignedInteger(DataType dtype) { return dtype <= DataType::kInt64; }
constexpr bool IsInteger(DataType dtype) { return dtype <= DataType::kUInt64; }
constexpr bool IsHalf(DataType dtype) {
  return dtype == DataType::kFloat16 || dtype == DataType::kBFloat16;
}
constexpr bool IsFloat(DataType dtype) {
  return dtype >= DataType::kFloat16 && dtype <= DataType::kFloat64;
}
constexpr bool IsFloat6(DataType dtype) {
  return dtype == DataType::kFloat6E2M3FN || dtype == DataType::kFloat6E3M2FN;
}
constexpr bool IsStorageFloat(DataType dtype) {
  return (dtype >= DataType::kFloat8E4M3FN && dtype <= DataType::kFloat4E2M1FN) || IsFloat6(dtype);
}
constexpr bool IsStorageInteger(DataType dtype) {
  return dtype >= DataType::kInt4 && dtype <= DataType::kUInt2;
}

// The bits that hold the value.
constexpr int BitsOf(DataType dtype) {
  if (dtype == DataType::kInt2 || dtype == DataType::kUInt2) return 2;
  if (dtype == DataType::kFloat4E2M1FN || IsStorageInteger(dtype)) return 4;
  if (IsFloat6(dtype)) return 6;
  return 8 * static_cast<int>(SizeOf(dtype));
}

}  // namespace infini::rt
