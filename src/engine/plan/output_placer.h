#pragma once

#include <unordered_map>

#include "engine/plan/slots.h"
#include "engine/plan/stage_results.h"

namespace infini::engine {

// The order that the kernel asks for. A kernel that takes any follows its largest input, which is
// how channels-last flows through a network without a copy. One that fixes only the last axis
// follows its first input, so that the heads of attention merge again without one.
ops::Layout NaturalLayout(ops::Access access,
                          const std::vector<std::optional<ops::Operand>>& inputs,
                          const Sizes& shape);

// Gives a kernel's output its layout and memory: a slot in a concatenation, the caller's own
// memory, or else the arena.
class OutputPlacer {
 public:
  OutputPlacer(const Program& program, const Stage& stage, const StageShapes& shapes,
               const StageResults& results, PlanBuilder& builder)
      : shapes_(shapes),
        results_(results),
        builder_(builder),
        slot_assigner_(program, stage),
        slots_(slot_assigner_.Assign(shapes)) {}

  // `writer` needs only its inputs and its device.
  Placed Place(ValueId value, const ops::Problem& writer, ops::Access access);
  // Whether a concatenation has nothing left to copy.
  bool PartsAreInPlace(const Step& concat, const Action& action, const Placed& output) const;

  // After a change of shapes. Every step that writes to a slot becomes due.
  void Revise(DueSteps& due);

 private:
  Placed Temporary(ValueId value, const ops::Problem& writer, ops::Access access);
  Placed PlaceWhole(ValueId value, const ops::Problem& writer, ops::Access access);
  const Placed& Root(ValueId root, const ops::Problem& writer, ops::Access access);

  const StageShapes& shapes_;
  const StageResults& results_;
  PlanBuilder& builder_;
  SlotAssigner slot_assigner_;
  Slots slots_;
  std::unordered_map<ValueId, Placed> roots_;
};

}  // namespace infini::engine
