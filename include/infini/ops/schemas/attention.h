// Attention, rotary embedding and the KV cache.
#pragma once

#include "infini/ops/schemas/schema.h"

namespace infini::schema {

struct Attention {
  static constexpr const char* kName = "attention";
  enum Input : std::size_t { kQuery, kKey, kValue, kMask, kFirstKeys, kEndKeys };
  static Parameters Inputs() {
    return {{"query"},           {"key"}, {"value"}, Optional("mask"), Optional("first_keys"),
            Optional("end_keys")};
  }
};

struct Rope {
  static constexpr const char* kName = "rope";
  enum Input : std::size_t { kInput, kPositions, kCos, kSin };
  static Parameters Inputs() { return {{"input"}, Optional("positions"), {"cos"}, {"sin"}}; }
};

struct ExtendCache {
  static constexpr const char* kName = "extend_cache";
  enum Input : std::size_t { kPast, kNew, kStarts, kLength };
  static Parameters Inputs() { return {{"past"}, {"new"}, {"starts"}, ShapeOperand("length")}; }
};

}  // namespace infini::schema
