// An elementwise program on floats and bools, which a kernel interprets.
#pragma once

#include "kernels/cuda/device/elementwise.h"

namespace infini::cuda {

// Values lie in slots, and the inputs in the first ones.
struct ProgramCall {
  static constexpr int kMostInputs = 8;
  static constexpr int kMostInstructions = 64;
  static constexpr int kSlots = 12;
  static constexpr int kLanes = 4;
  static constexpr int kWalks = 3;
  static constexpr std::uint8_t kZero = 0xff;  // An operand that has no slot.

  struct Instruction {
    MapKind kind;  // kCopy gives p, and kAddScaled has it as its alpha.
    Unary function;
    DataType type;  // The result is rounded to it.
    std::uint8_t operands[3];
    std::uint8_t result;
    float p;
    float q;
  };

  // Over the same axes: of the output and then the inputs, kMaxOperands in each.
  Walk walks[kWalks];
  Target output;
  int input_count;
  Source inputs[kMostInputs];
  int instruction_count;
  Instruction instructions[kMostInstructions];
};

static_assert(sizeof(ProgramCall) <= 4096, "the limit of a kernel's arguments");

void LaunchProgram(const ProgramCall& call, void* stream);

}  // namespace infini::cuda
