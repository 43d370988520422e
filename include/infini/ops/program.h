// Elementwise operators that the engine has fused, so that one pass over memory serves them all.
#pragma once

#include <cstddef>
#include <vector>

#include "infini/ops/expression.h"

namespace infini::ops {

struct Definition;

// The attribute "program" of fused_elementwise and fused_reduce, and of an operator whose
// "activation" is "program". Values are numbered: the inputs, then the instructions' results. The
// last is the program's result.
struct INFINI_API ElementwiseProgram {
  static constexpr std::size_t kMaxInputs = 8;
  static constexpr std::size_t kMaxInstructions = 48;
  static constexpr std::size_t kMaxChannelLists = 4;

  struct Instruction {
    const Definition* op;  // Null for a number.
    Attributes attributes;
    std::vector<std::size_t> operands;
    DataType dtype;
    double number = 0;
  };

  std::size_t input_count = 0;
  std::vector<Instruction> instructions = {};
  // As an activation, it takes the operator's float32 result; then perhaps the residual, which is
  // not added before; and then these constants, which have one number per channel.
  std::vector<std::vector<float>> channel_lists = {};

  bool reads_residual() const { return input_count > 1 + channel_lists.size(); }

  // The same, as separate operators.
  Expression Apply(Expressions inputs) const;
};

inline constexpr const char* kProgramActivation = "program";

}  // namespace infini::ops
