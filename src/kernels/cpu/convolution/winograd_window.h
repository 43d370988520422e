#pragma once

#include <algorithm>

#include "kernels/cpu/kernels.h"

namespace infini::cpu {

// Winograd's method takes a 3x3 window with no stride or dilation.
inline bool IsWinogradWindow(const Sizes& weight, const Signature& signature) {
  const auto is_ones = [&](const char* name) {
    return std::ranges::all_of(signature.attributes.GetInts(name),
                               [](int64_t n) { return n == 1; });
  };
  return weight.size() == 4 && weight[2] == 3 && weight[3] == 3 && is_ones("strides") &&
         is_ones("dilations");
}

}  // namespace infini::cpu
