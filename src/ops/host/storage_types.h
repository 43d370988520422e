// The bit patterns of the float8, float6, float4 and sub-byte integer types.
#pragma once

#include <cstdint>

#include "infini/ops/layout.h"

namespace infini::ops {

double DecodeStorageFloat(DataType dtype, uint8_t bits);
// Rounds to nearest even, except that float8_e8m0fnu rounds ties up. What is too large becomes
// infinity, or else NaN, or else the largest value.
uint8_t EncodeStorageFloat(DataType dtype, double value);

int64_t DecodeStorageInteger(DataType dtype, uint8_t bits);
// Wraps around.
uint8_t EncodeStorageInteger(DataType dtype, int64_t value);

}  // namespace infini::ops
