// Lets the inputs of a concatenation be written straight into its output.
#pragma once

#include <unordered_map>

#include "engine/plan/shapes.h"

namespace infini::engine {

// A value's place inside `root`, the largest concatenation that holds it.
struct Slot {
  ValueId root;
  Sizes origin;  // The index of its first element.
  Device device;
  size_t writer;  // The step.
};

using Slots = std::unordered_map<ValueId, Slot>;

class SlotAssigner {
 public:
  SlotAssigner(const Program& program, const Stage& stage);

  // The steps whose shapes decide the slots.
  const std::vector<size_t>& concats() const { return concats_; }

  // Slots are offers: a kernel that cannot write such strides gets its own memory, and is copied.
  Slots Assign(const StageShapes& shapes) const;

 private:
  const Program& program_;
  std::vector<size_t> concats_;  // The last comes first.
  // The steps that write values of this stage, less those that go straight to the caller.
  std::unordered_map<ValueId, size_t> movable_;
};

// The index at which each input of a concatenation starts, if its output starts at `origin`.
std::vector<Sizes> PartOrigins(const Step& concat, const StageShapes& shapes, Sizes origin);

}  // namespace infini::engine
