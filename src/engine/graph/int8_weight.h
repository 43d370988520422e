// The second factor of an int8 matmul or convolution, for lowerings and passes.
#pragma once

#include <optional>

#include "engine/graph/term.h"

namespace infini::engine {

// It stands for values - zeros. There is none where floats would serve better.
struct Int8Weight {
  // From integers of up to 8 bits. The zero points are null, or have the weight's type, and vary
  // along its filters at most.
  static std::optional<Int8Weight> ForConv(Term weight, Term zeros, int64_t groups);
  // The weight is [..., N, K].
  static std::optional<Int8Weight> ForMatMul(Term a, Term weight, Term zeros);

  // The longest sum that cannot overflow int32.
  int64_t MaxDepth() const;
  // `more` has the other attributes of matmul.
  Term Multiply(Term a, Term a_zero, Term scales = nullptr, Term bias = nullptr,
                const ops::Attributes& more = {}) const;

  Term values;
  Term zeros;  // One, or a list. Null if the values are centred, which is faster.
};

}  // namespace infini::engine
