#include "engine/plan/output_placer.h"

#include <algorithm>
#include <utility>

namespace infini::engine {

namespace {

using ops::Access;
using ops::Layout;

Placed PartOf(const Placed& whole, const Sizes& origin, const Sizes& shape) {
  int64_t offset = 0;
  for (size_t axis = 0; axis < origin.size(); ++axis) {
    offset += origin[axis] * whole.operand.strides()[axis];
  }
  Placed part = whole.Offset(offset);
  part.operand.layout.shape = shape;
  return part;
}

}  // namespace

Layout NaturalLayout(Access access, const std::vector<std::optional<ops::Operand>>& inputs,
                     const Sizes& shape) {
  if (access == Access::kUnitLastStride && inputs[0] &&
      inputs[0].value().layout.rank() == shape.size()) {
    Layout like_first = Layout::Dense(shape, inputs[0].value().layout.Order());
    if (like_first.Satisfies(access)) return like_first;
  }
  const Layout* largest = nullptr;
  for (size_t index = 0; access == Access::kAnyStrides && index < inputs.size(); ++index) {
    const std::optional<ops::Operand>& input = inputs[index];
    if (input && !input->packed && input->layout.rank() == shape.size() &&
        (largest == nullptr || input->layout.count() > largest->count())) {
      largest = &input->layout;
    }
  }
  return largest != nullptr ? Layout::Dense(shape, largest->Order()) : Layout::Dense(shape, access);
}

Placed OutputPlacer::Temporary(ValueId value, const ops::Problem& writer, Access access) {
  const Layout layout = NaturalLayout(access, writer.inputs, shapes_.shape(value));
  return builder_.Temporary({shapes_.info(value).dtype, layout}, writer.device);
}

Placed OutputPlacer::PlaceWhole(ValueId value, const ops::Problem& writer, Access access) {
  const std::optional<Placed> result = results_.On(writer.device, value);
  return result && result->operand.layout.Satisfies(access) ? *result
                                                            : Temporary(value, writer, access);
}

// The first part to be written decides the layout of the whole.
const Placed& OutputPlacer::Root(ValueId root, const ops::Problem& writer, Access access) {
  if (const auto found = roots_.find(root); found != roots_.end()) return found->second;
  return roots_[root] = PlaceWhole(root, writer, access);
}

Placed OutputPlacer::Place(ValueId value, const ops::Problem& writer, Access access) {
  if (const auto found = slots_.find(value); found != slots_.end()) {
    const Slot& slot = found->second;
    Placed part = PartOf(Root(slot.root, writer, access), slot.origin, shapes_.shape(value));
    if (part.operand.layout.Satisfies(access)) return part;
  }
  return PlaceWhole(value, writer, access);
}

bool OutputPlacer::PartsAreInPlace(const Step& concat, const Action& action,
                                   const Placed& output) const {
  const std::vector<Sizes> origins =
      PartOrigins(concat, shapes_, Sizes(output.operand.layout.rank(), 0));
  for (size_t index = 0; index < origins.size(); ++index) {
    const Placed part = PartOf(output, origins[index], shapes_.shape(concat.inputs[index]));
    if (part.operand.layout.count() > 0 && part.address != action.inputs[index]) return false;
  }
  return true;
}

void OutputPlacer::Revise(DueSteps& due) {
  if (std::ranges::any_of(slot_assigner_.concats(), [&](size_t step) { return due.Has(step); })) {
    const Slots old = std::exchange(slots_, slot_assigner_.Assign(shapes_));
    for (const auto& [value, slot] : old) {
      due.Add(slot.writer);
    }
  }
  // The first part to be written places the whole, and any part may turn out to be due.
  roots_.clear();
  for (const auto& [value, slot] : slots_) {
    due.Add(slot.writer);
  }
}

}  // namespace infini::engine
