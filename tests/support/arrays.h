// Random tensors in awkward layouts, and comparisons.
#pragma once

#include <gtest/gtest.h>

#include <vector>

#include "infini/ops.h"

namespace infini::test {

using ops::Array;
using ops::Sizes;
using rt::DataType;

// From one generator, which each test starts afresh.
int64_t RandomInt(int64_t low, int64_t high);
int64_t RandomChoice(const std::vector<int64_t>& choices);

// float32, uniform in [-scale, scale].
Array RandomFloats(const Sizes& shape, float scale = 1);
Array FromValues(DataType dtype, const Sizes& shape, const std::vector<double>& values);
Array Convert(const ops::Tensor& tensor, DataType dtype);

// In row-major order. It reads the memory itself, and so takes only float32, float64 and int64.
std::vector<double> Values(const ops::Tensor& tensor);

// The same float32 elements in a random layout that satisfies `access`. Its gaps hold NaN.
Array Scatter(const Array& array, ops::Access access = ops::Access::kAnyStrides);
// True if all the gaps of a scattered array still hold what Scatter put there.
bool GapsAreIntact(const Array& scattered);

// |actual - expected| <= absolute + relative * |expected|; NaN and infinities must match.
testing::AssertionResult AllClose(const std::vector<double>& actual,
                                  const std::vector<double>& expected, double absolute,
                                  double relative = 0);

}  // namespace infini::test
