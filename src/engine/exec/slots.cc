#include "engine/exec/slots.h"

namespace infini::engine {
namespace {

using Slots = std::unordered_map<ValueId, Slot>;

// Where a concatenation already exists, because a later one holds the same parts side by side.
std::optional<Slot> SlotOfParts(const Step& concat, const StageShapes& shapes, const Slots& slots) {
  const auto first = slots.find(concat.inputs[0]);
  if (first == slots.end() || first->second.device != concat.placement.device) return std::nullopt;
  const std::vector<Sizes> origins = PartOrigins(concat, shapes, first->second.origin);
  for (size_t index = 0; index < origins.size(); ++index) {
    const auto part = slots.find(concat.inputs[index]);
    if (part == slots.end() || part->second.root != first->second.root ||
        part->second.origin != origins[index]) {
      return std::nullopt;
    }
  }
  return first->second;
}

}  // namespace

std::vector<Sizes> PartOrigins(const Step& concat, const StageShapes& shapes, Sizes origin) {
  const int64_t given = concat.attributes.GetInt("axis");
  const int64_t axis = given < 0 ? given + std::ssize(origin) : given;
  std::vector<Sizes> origins;
  for (const ValueId part : concat.inputs) {
    origins.push_back(origin);
    origin[axis] += shapes.shape(part)[axis];
  }
  return origins;
}

Slots AssignSlots(const Program& program, const Stage& stage, const StageShapes& shapes) {
  // The values that a kernel of this stage writes, less those that go straight to the caller.
  std::unordered_map<ValueId, Device> movable;
  for (size_t index = stage.begin; index < stage.end; ++index) {
    const Step& step = program.steps[index];
    if (step.kind != StepKind::kKernel) continue;
    for (const ValueId output : step.outputs) {
      movable[output] = step.placement.device;
    }
  }
  for (const Stage::Result& result : stage.results) {
    movable.erase(result.value);
  }

  Slots slots;
  for (size_t index = stage.end; index-- > stage.begin;) {
    const Step& step = program.steps[index];
    if (step.kind != StepKind::kKernel || !step.op->joins_inputs) continue;
    const ValueId output = step.outputs[0];
    const Slot own{output, Sizes(shapes.shape(output).size(), 0), step.placement.device};
    const Slot slot =
        slots.try_emplace(output, SlotOfParts(step, shapes, slots).value_or(own)).first->second;
    const std::vector<Sizes> origins = PartOrigins(step, shapes, slot.origin);
    for (size_t part = 0; part < origins.size(); ++part) {
      const auto found = movable.find(step.inputs[part]);
      if (found != movable.end() && found->second == slot.device) {
        slots.try_emplace(found->first, Slot{slot.root, origins[part], slot.device});
      }
    }
  }
  return slots;
}

}  // namespace infini::engine
