// The steps of a recurrent layer.
#pragma once

#include "infini/ops/schemas/schema.h"

namespace infini::schema {

// The product with the input is a matmul of its own. Gates lie in ONNX's order.
//
//   projected  [steps, batch, directions, gates * size]
//   weight     [directions, gates * size, size]
//   bias       [directions, gates * size], added to the product with the hidden state
//   hidden     [directions, batch, size], as is an LSTM's memory
//   lengths    [batch], int64. Later steps give zeros and leave the state alone
//   all        [steps, directions, batch, size]
struct Recurrent {
  static constexpr const char* kName = "recurrent";
  enum Input : std::size_t { kProjected, kWeight, kBias, kHidden, kMemory, kLengths };
  static Parameters Inputs() {
    return {{"projected"}, {"weight"},         Optional("bias"),
            {"hidden"},    Optional("memory"), Optional("lengths")};
  }
  // Without a memory, its last value is zeros.
  enum Output : std::size_t { kAll, kLastHidden, kLastMemory };
  static std::vector<std::string> Outputs() { return {"all", "last_hidden", "last_memory"}; }
};

}  // namespace infini::schema

namespace infini::ops {

// The attributes of recurrent.
struct INFINI_API RecurrentSettings {
  // A GRU resets its hidden state before the product with it, and a linear one after.
  enum class Cell { kTanh, kRelu, kGru, kLinearGru, kLstm };

  explicit RecurrentSettings(const Attributes& attributes);

  std::int64_t gates() const;
  // A second direction is always reversed.
  bool IsReversed(std::int64_t direction) const { return is_reversed || direction == 1; }

  Cell cell;
  bool is_reversed;
};

}  // namespace infini::ops
