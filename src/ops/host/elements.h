// Element access for reference kernels. They compute in one of three wide types (double, int64_t,
// uint64_t), so an operator is compiled three times rather than once per element type.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "infini/ops/layout.h"
#include "infini/ops/strides.h"

namespace infini::ops {

// How many elements a kernel widens at a time, on its stack.
inline constexpr int64_t kChunk = 256;

// Conversions are those of the cast operator: integers wrap, floats round to nearest even, a
// float becomes an integer by truncation (saturating, with NaN as 0), and bool is "not zero".
template <typename Wide>
void Load(DataType dtype, const void* data, int64_t offset, int64_t step, int64_t count, Wide* out);

template <typename Wide>
void Store(DataType dtype, void* data, int64_t offset, int64_t step, int64_t count, const Wide* in);

template <typename Wide>
Wide LoadOne(DataType dtype, const void* data, int64_t offset) {
  Wide value{};
  Load(dtype, data, offset, 0, 1, &value);
  return value;
}

template <typename Wide>
void StoreOne(DataType dtype, void* data, int64_t offset, Wide value) {
  Store(dtype, data, offset, 0, 1, &value);
}

// The value as an element of the type would hold it.
template <typename Wide = double>
Wide RoundTo(DataType dtype, double value) {
  alignas(double) std::byte element[sizeof(double)];
  StoreOne(dtype, element, 0, value);
  return LoadOne<Wide>(dtype, element, 0);
}

// Calls visit(Wide{}) with the wide type that holds every value of `dtype`.
template <typename Visit>
decltype(auto) WithWideType(DataType dtype, const Visit& visit) {
  if (IsFloat(dtype) || IsStorageFloat(dtype)) return visit(double{});
  if (dtype == DataType::kUInt64 || dtype == DataType::kString) return visit(uint64_t{});
  return visit(int64_t{});
}

// Calls visit(Word{}) with an unsigned type of the element's size, for moving it unchanged.
template <typename Visit>
decltype(auto) WithWordType(size_t element_size, const Visit& visit) {
  switch (element_size) {
    case 1: return visit(uint8_t{});
    case 2: return visit(uint16_t{});
    case 4: return visit(uint32_t{});
    default: return visit(uint64_t{});
  }
}

// Calls visit(Real{}) for a kernel whose rules admit only float32 and float64.
template <typename Visit>
decltype(auto) WithRealType(DataType dtype, const Visit& visit) {
  return dtype == DataType::kFloat32 ? visit(float{}) : visit(double{});
}

// Arithmetic in which integers wrap around, where plain signed overflow would be undefined.
inline double Add(double a, double b) { return a + b; }
inline double Subtract(double a, double b) { return a - b; }
inline double Multiply(double a, double b) { return a * b; }

template <typename Integer>
Integer Add(Integer a, Integer b) {
  return static_cast<Integer>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
}

template <typename Integer>
Integer Subtract(Integer a, Integer b) {
  return static_cast<Integer>(static_cast<uint64_t>(a) - static_cast<uint64_t>(b));
}

template <typename Integer>
Integer Multiply(Integer a, Integer b) {
  return static_cast<Integer>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
}

// A factor that has passed RequireFactor. A negative one wraps around in an unsigned type.
template <typename Wide>
Wide AsFactor(double factor) {
  if constexpr (std::is_floating_point_v<Wide>) {
    return factor;
  } else {
    return static_cast<Wide>(static_cast<int64_t>(factor));
  }
}

// NaN on either side gives NaN.
template <typename Wide>
Wide Maximum(Wide a, Wide b) {
  return std::isnan(a) || a > b ? a : b;
}

template <typename Wide>
Wide Minimum(Wide a, Wide b) {
  return std::isnan(a) || a < b ? a : b;
}

}  // namespace infini::ops
