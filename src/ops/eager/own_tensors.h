#pragma once

#include <vector>

#include "ops/eager/binder.h"

namespace infini::ops {

// The memory of a call's own tensors, at the start of its workspace. Intermediate results reuse the
// places of dead ones. Constants are copied there by each run, so that a cached preparation holds
// no memory on a device.
class OwnTensors {
 public:
  OwnTensors() = default;
  OwnTensors(const Binder& call, const std::vector<CheckedStep>& steps);

  bool empty() const { return offsets_.empty(); }
  size_t workspace_bytes() const { return space_.bytes(); }
  // Gives the arguments' slots, and then these.
  Slots SetUp(Slots slots, std::byte* workspace, void* stream) const;

 private:
  std::vector<std::byte> WithRandomNumbers() const;
  void PlaceConstants(const Binder& call);
  void PlaceIntermediates(const Binder& call, const std::vector<CheckedStep>& steps);

  Device device_;
  std::vector<size_t> offsets_;
  Scratch space_;
  std::vector<std::byte> constants_;    // As they lie at the very start.
  std::vector<size_t> random_offsets_;  // Of each float64 in those that is drawn anew.
};

}  // namespace infini::ops
