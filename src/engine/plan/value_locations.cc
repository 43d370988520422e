#include "engine/plan/value_locations.h"

namespace infini::engine {

void ValueLocations::Define(ValueId value, const Placed& placed) {
  std::vector<Copy>& copies = copies_[value];
  if (!copies.empty() && copies.front().placed == placed) return;
  copies.assign(1, {placed, turn_});
  NoteChange(value);
}

// The steps that made or used them come later, and are planned again too.
void ValueLocations::ForgetLaterCopies(ValueId value) {
  if (due_ == nullptr || value == kOmitted) return;
  const auto is_later = [&](const Copy& copy) { return copy.turn >= turn_; };
  if (std::erase_if(copies_[value], is_later) > 0) NoteChange(value);
}

// The original comes first. Constants and the outputs of shape steps get a place on first use.
std::vector<ValueLocations::Copy>& ValueLocations::CopiesOf(ValueId value) {
  std::vector<Copy>& copies = copies_[value];
  if (copies.empty()) {
    const std::optional<Resident>& constant = program_.constants[value];
    copies.push_back(
        {constant ? builder_.Fixed(constant->binding) : builder_.Keep(shapes_.elements(value)),
         turn_});
  }
  return copies;
}

const Placed& ValueLocations::CopyNumber(ValueId value, size_t number) {
  std::vector<Copy>& copies = CopiesOf(value);
  if (number == copies.size()) {
    copies.push_back({builder_.Densify(copies.front().placed), turn_});
    NoteChange(value);
  }
  return copies[number].placed;
}

Placed ValueLocations::Fit(ValueId value, Device device, ops::Access access) {
  std::vector<Copy>& copies = CopiesOf(value);
  const Placed* nearest = &copies.front().placed;
  for (const auto& [copy, turn] : copies) {
    if (copy.device != device) continue;
    if (copy.operand.packed || copy.operand.layout.Satisfies(access)) return copy;
    nearest = &copy;
  }
  copies.push_back({builder_.Convert(*nearest, device, access), turn_});
  NoteChange(value);
  return copies.back().placed;
}

}  // namespace infini::engine
