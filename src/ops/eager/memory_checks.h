#pragma once

#include <optional>
#include <vector>

#include "ops/eager/step.h"

namespace infini::ops {

// What must hold of a call's pointers: none is null or misaligned, and no output overlaps another
// operand, except as the operator allows.
class MemoryChecks {
 public:
  // The caller's tensors are in the first slots. Throws Error if an output overlaps itself.
  MemoryChecks(const std::vector<CheckedStep>& steps, size_t caller_slots);

  void CheckOperands(const Slots& slots) const;
  // No operand may lie in the workspace either.
  void CheckWorkspace(const Slots& slots, const std::byte* workspace, size_t bytes) const;

 private:
  struct Pointer {
    size_t slot;
    uintptr_t misalignment;  // The bits of the address that must be 0.
    Part part;
  };

  // The distances between two slots' pointers at which two operands' spans meet.
  struct Distances {
    Distances(const Part& from, const Part& to);

    bool Contains(uint64_t distance) const { return distance - lowest < count; }

    uint64_t lowest;
    uint64_t count;
  };

  struct Pair {
    Part output;
    Part other;
    Distances close;
    // The one distance between their slots' pointers at which they may overlap.
    std::optional<uint64_t> safe_distance;
  };

  void AddPointer(const Part& part);
  void AddPairs(const std::vector<CheckedStep>& steps, const CheckedStep& step, const Part& output);

  size_t caller_slots_;
  std::vector<Pointer> pointers_;  // Of the operands that are not empty.
  std::vector<Pair> pairs_;
};

}  // namespace infini::ops
