// The block formats of GGUF files.
#pragma once

#include <cstdint>
#include <string_view>

namespace infini::ops {

struct GgufFormat {
  static constexpr int kMaxValues = 256;
  static constexpr int kMaxBytes = 292;

  std::string_view name;
  // Of one block.
  int values;
  int bytes;
  float (*value_at)(const uint8_t* block, int index);
};

// By a name such as "gguf:q4_0". Throws Error that lists those there are.
const GgufFormat& FindGgufFormat(std::string_view name);

}  // namespace infini::ops
