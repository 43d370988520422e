#pragma once

#include <vector>

#include "ops/eager/binder.h"

namespace infini::ops {

// The memory of a call's own tensors. Constants lie on the device for as long as this lives.
// Intermediate results lie at the start of the workspace, and reuse the places of dead ones.
class OwnTensors {
 public:
  OwnTensors() = default;
  OwnTensors(const Binder& call, const std::vector<CheckedStep>& steps);

  bool empty() const { return places_.empty(); }
  size_t workspace_bytes() const { return intermediates_.bytes(); }
  // The arguments' slots, and then these.
  Slots After(Slots slots, std::byte* workspace) const;

 private:
  struct Place {
    bool is_constant = false;
    size_t offset = 0;
  };

  void PlaceIntermediates(const Binder& call, const std::vector<CheckedStep>& steps);
  void UploadConstants(const Binder& call);

  std::vector<Place> places_;
  Scratch intermediates_;
  rt::Buffer constants_;
};

}  // namespace infini::ops
