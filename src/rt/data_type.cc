#include "infini/rt/data_type.h"

#include <array>

#include "base/format.h"

namespace infini::rt {
namespace {

struct TypeRow {
  std::string_view name;
  size_t size;
};

// In the order of DataType.
constexpr std::array kTypes = {
    TypeRow{"int8", 1},    TypeRow{"int16", 2},    TypeRow{"int32", 4},   TypeRow{"int64", 8},
    TypeRow{"uint8", 1},   TypeRow{"uint16", 2},   TypeRow{"uint32", 4},  TypeRow{"uint64", 8},
    TypeRow{"float16", 2}, TypeRow{"bfloat16", 2}, TypeRow{"float32", 4}, TypeRow{"float64", 8},
    TypeRow{"bool", 1},
};

const TypeRow& RowOf(DataType dtype) {
  const auto number = static_cast<uint8_t>(dtype);
  if (number >= kTypes.size()) Fail("unknown element type number {}", static_cast<int>(dtype));
  return kTypes[number];
}

}  // namespace

size_t SizeOf(DataType dtype) { return RowOf(dtype).size; }

std::string_view NameOf(DataType dtype) { return RowOf(dtype).name; }

DataType DataTypeFromName(std::string_view name) {
  for (size_t number = 0; number < kTypes.size(); ++number) {
    if (kTypes[number].name == name) return static_cast<DataType>(number);
  }
  Fail("unknown element type \"{}\"; use one of {}", name,
       Join(kTypes, [](const TypeRow& row) { return row.name; }));
}

}  // namespace infini::rt
