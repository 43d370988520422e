// Lets the inputs of a concatenation be written straight into its output.
#pragma once

#include <unordered_map>

#include "engine/exec/shapes.h"

namespace infini::engine {

// A value's place inside `root`, the largest concatenation that holds it.
struct Slot {
  ValueId root;
  Sizes origin;  // The index of its first element.
  Device device;
};

// Slots are offers: a kernel that cannot write such strides gets its own memory, and is copied.
std::unordered_map<ValueId, Slot> AssignSlots(const Program& program, const Stage& stage,
                                              const StageShapes& shapes);

// The index at which each input of a concatenation starts, if its output starts at `origin`.
std::vector<Sizes> PartOrigins(const Step& concat, const StageShapes& shapes, Sizes origin);

}  // namespace infini::engine
