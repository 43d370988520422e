#include "engine/plan/slots.h"

namespace infini::engine {
namespace {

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

SlotAssigner::SlotAssigner(const Program& program, const Stage& stage) : program_(program) {
  for (size_t index = stage.end; index-- > stage.begin;) {
    const Step& step = program.steps[index];
    if (step.kind != StepKind::kKernel) continue;
    if (step.op->joins_inputs) concats_.push_back(index);
    for (const ValueId output : step.outputs) {
      movable_[output] = index;
    }
  }
  for (const Stage::Result& result : stage.results) {
    movable_.erase(result.value);
  }
}

Slots SlotAssigner::Assign(const StageShapes& shapes) const {
  Slots slots;
  for (const size_t index : concats_) {
    const Step& step = program_.steps[index];
    const ValueId output = step.outputs[0];
    const Slot own{output, Sizes(shapes.shape(output).size(), 0), step.placement.device, index};
    Slot slot =
        slots.try_emplace(output, SlotOfParts(step, shapes, slots).value_or(own)).first->second;
    slots.at(output).writer = index;
    const std::vector<Sizes> origins = PartOrigins(step, shapes, slot.origin);
    for (size_t part = 0; part < origins.size(); ++part) {
      const auto found = movable_.find(step.inputs[part]);
      if (found != movable_.end() &&
          program_.steps[found->second].placement.device == slot.device) {
        slots.try_emplace(found->first, Slot{slot.root, origins[part], slot.device, found->second});
      }
    }
  }
  return slots;
}

}  // namespace infini::engine
