#include "ops/host/elements.h"

#include <cmath>
#include <limits>
#include <type_traits>

#include "ops/host/storage_types.h"

namespace infini::ops {
namespace {

// Any byte may be read as this, which is not true of bool.
struct BoolByte {
  uint8_t byte;
};

// An element of any storage type.
struct StorageByte {
  uint8_t byte;
};

template <typename T>
constexpr bool kIsHalf = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

// A 64-bit integer may not fit a double. Its lost bits are kept as one, so that a value just past
// a tie of a narrower type does not become that tie.
template <typename From>
double ForRoundingAgain(From value) {
  if constexpr (std::is_integral_v<From> && sizeof(From) == 8) {
    constexpr From kLostBits = 0x7ff;
    const bool is_large = std::abs(static_cast<double>(value)) >= 0x1p53;
    if (is_large && (value & kLostBits) != 0) value = (value & ~kLostBits) | (kLostBits + 1);
  }
  return static_cast<double>(value);
}

template <typename To, typename From>
To Convert(From value) {
  if constexpr (kIsHalf<From>) {
    return Convert<To>(value.ToFloat());
  } else if constexpr (std::is_same_v<From, BoolByte>) {
    return static_cast<To>(value.byte != 0);
  } else if constexpr (kIsHalf<To>) {
    return To::FromDouble(ForRoundingAgain(value));
  } else if constexpr (std::is_same_v<To, BoolByte>) {
    return {static_cast<uint8_t>(value != 0)};
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(value)) return 0;
    if (value <= static_cast<From>(Limits::lowest())) return Limits::lowest();
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
    return static_cast<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

template <typename Wide, typename T>
Wide Decode(DataType dtype, T element) {
  if constexpr (std::is_same_v<T, StorageByte>) {
    return IsStorageFloat(dtype) ? Convert<Wide>(DecodeStorageFloat(dtype, element.byte))
                                 : Convert<Wide>(DecodeStorageInteger(dtype, element.byte));
  } else {
    return Convert<Wide>(element);
  }
}

template <typename T, typename Wide>
T Encode(DataType dtype, Wide value) {
  if constexpr (std::is_same_v<T, StorageByte>) {
    return {IsStorageFloat(dtype) ? EncodeStorageFloat(dtype, ForRoundingAgain(value))
                                  : EncodeStorageInteger(dtype, Convert<int64_t>(value))};
  } else {
    return Convert<T>(value);
  }
}

template <typename Visit>
void WithElementType(DataType dtype, const Visit& visit) {
  switch (dtype) {
    case DataType::kInt8: return visit(int8_t{});
    case DataType::kInt16: return visit(int16_t{});
    case DataType::kInt32: return visit(int32_t{});
    case DataType::kInt64: return visit(int64_t{});
    case DataType::kUInt8: return visit(uint8_t{});
    case DataType::kUInt16: return visit(uint16_t{});
    case DataType::kUInt32: return visit(uint32_t{});
    case DataType::kString:
    case DataType::kUInt64: return visit(uint64_t{});
    case DataType::kFloat16: return visit(Float16{});
    case DataType::kBFloat16: return visit(BFloat16{});
    case DataType::kFloat32: return visit(float{});
    case DataType::kFloat64: return visit(double{});
    case DataType::kBool: return visit(BoolByte{});
    default: return visit(StorageByte{});
  }
}

}  // namespace

template <typename Wide>
void Load(DataType dtype, const void* data, int64_t offset, int64_t step, int64_t count,
          Wide* out) {
  WithElementType(dtype, [&]<typename T>(T) {
    const T* elements = static_cast<const T*>(data) + offset;
    for (int64_t i = 0; i < count; ++i) {
      out[i] = Decode<Wide>(dtype, elements[i * step]);
    }
  });
}

template <typename Wide>
void Store(DataType dtype, void* data, int64_t offset, int64_t step, int64_t count,
           const Wide* in) {
  WithElementType(dtype, [&]<typename T>(T) {
    T* elements = static_cast<T*>(data) + offset;
    for (int64_t i = 0; i < count; ++i) {
      elements[i * step] = Encode<T>(dtype, in[i]);
    }
  });
}

template void Load(DataType, const void*, int64_t, int64_t, int64_t, double*);
template void Load(DataType, const void*, int64_t, int64_t, int64_t, int64_t*);
template void Load(DataType, const void*, int64_t, int64_t, int64_t, uint64_t*);
template void Store(DataType, void*, int64_t, int64_t, int64_t, const double*);
template void Store(DataType, void*, int64_t, int64_t, int64_t, const int64_t*);
template void Store(DataType, void*, int64_t, int64_t, int64_t, const uint64_t*);

}  // namespace infini::ops
