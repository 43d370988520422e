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
};

namespace detail {

struct TypeRow {
  std::string_view name;
  std::size_t size;
};

// In the order of DataType.
inline constexpr std::array<TypeRow, 13> kTypes = {{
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

}  // namespace infini::rt
