// Operators that rescale each row of a tensor by the row's own statistics.
#pragma once

#include "infini/ops/schemas/schema.h"

namespace infini::schema {

struct LayerNorm {
  static constexpr const char* kName = "layer_norm";
  enum Input : std::size_t { kInput, kWeight, kBias };
  static Parameters Inputs() { return {{"input"}, Optional("weight"), Optional("bias")}; }
};

struct GroupNorm {
  static constexpr const char* kName = "group_norm";
  enum Input : std::size_t { kInput, kWeight, kBias };
  static Parameters Inputs() { return {{"input"}, {"weight"}, {"bias"}}; }
};

struct RmsNorm {
  static constexpr const char* kName = "rms_norm";
  enum Input : std::size_t { kInput, kWeight };
  static Parameters Inputs() { return {{"input"}, Optional("weight")}; }
};

struct AddRmsNorm {
  static constexpr const char* kName = "add_rms_norm";
  enum Input : std::size_t { kInput, kResidual, kWeight };
  static Parameters Inputs() { return {{"input"}, {"residual"}, Optional("weight")}; }
  enum Output : std::size_t { kOut, kResidualOut };
  static std::vector<std::string> Outputs() { return {"out", "residual_out"}; }
};

}  // namespace infini::schema
