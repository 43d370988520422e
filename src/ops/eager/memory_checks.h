#pragma once

#include <optional>
#include <vector>

#include "ops/eager/step.h"

namespace infini::ops {

// What must hold of a call's pointers: none is null or misaligned, and no output overlaps another
// operand, except as the operator allows.
class MemoryChecks {
 public:
  // Throws Error if an output overlaps itself.
  explicit MemoryChecks(const std::vector<CheckedStep>& steps);

  // `workspace_bytes` of the workspace are used, and must overlap no operand either.
  void Run(const Slots& slots, const std::byte* workspace, size_t workspace_bytes) const;

 private:
  struct Use {
    Part part;
    int64_t byte_offset;
    Span span;
    size_t element_size;
  };

  struct Pair {
    size_t output;
    size_t other;
    // The one distance between their first elements at which they may overlap.
    std::optional<int64_t> safe_distance;
  };

  void AddPairs(const CheckedStep& step, size_t first_use, size_t output_index);
  void CheckPair(const Pair& pair, int64_t distance) const;

  std::vector<Use> uses_;  // Each step's inputs, then its outputs; empty ones span no bytes.
  std::vector<Pair> pairs_;
};

}  // namespace infini::ops
