#pragma once

#include <cstdint>
#include <string_view>

#include "infini/export.h"

namespace infini::ops {

// How far the factors of float32 matrix products, convolutions and attention may be rounded, in
// PyTorch's three words. A level is a permission, which a kernel uses only where that is faster.
enum class Precision : std::uint8_t {
  kHighest,  // Not at all.
  kHigh,     // To about the accuracy of TensorFloat-32.
  kMedium,   // Also to bfloat16.
};

// From "highest", "high" or "medium". Throws Error for another word.
INFINI_API Precision PrecisionFromName(std::string_view name);

}  // namespace infini::ops
