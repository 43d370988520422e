#include "ops/eager/own_tensors.h"

#include <algorithm>

namespace infini::ops {

OwnTensors::OwnTensors(const Binder& call, const std::vector<CheckedStep>& steps)
    : places_(call.own_tensors().size()) {
  PlaceIntermediates(call, steps);
  UploadConstants(call);
}

void OwnTensors::PlaceIntermediates(const Binder& call, const std::vector<CheckedStep>& steps) {
  const size_t first_slot = call.tensors().size();
  std::vector<size_t> last_use(first_slot + places_.size());
  for (size_t now = 0; now < steps.size(); ++now) {
    for (size_t input = 0; input < steps[now].inputs.size(); ++input) {
      if (steps[now].IsRead(input)) last_use[steps[now].inputs[input].value().slot] = now;
    }
  }

  struct Block {
    size_t offset;
    size_t bytes;
    size_t last_use;
  };
  std::vector<Block> blocks;
  for (size_t now = 0; now < steps.size(); ++now) {
    for (const Part& output : steps[now].outputs) {
      if (!call.IsOwn(output)) continue;
      const size_t bytes = call.own_tensors()[output.slot - first_slot].bytes;
      auto block = std::ranges::find_if(
          blocks, [&](const Block& old) { return old.last_use < now && old.bytes >= bytes; });
      if (block == blocks.end()) {
        block = blocks.insert(blocks.end(), {intermediates_.Reserve(bytes), bytes, 0});
      }
      block->last_use = std::max(now, last_use[output.slot]);
      places_[output.slot - first_slot] = {false, block->offset};
    }
  }
}

void OwnTensors::UploadConstants(const Binder& call) {
  Scratch space;
  std::vector<std::byte> image;
  for (size_t index = 0; index < places_.size(); ++index) {
    const rt::Buffer& data = call.own_tensors()[index].constant;
    if (data.data() == nullptr) continue;
    places_[index] = {true, space.Reserve(data.size())};
    image.resize(space.bytes());
    std::copy_n(data.data(), data.size(), image.data() + places_[index].offset);
  }
  if (image.empty()) return;
  const Device device = call.device();
  constants_ = rt::Buffer(image.size(), device);
  const std::shared_ptr<rt::Driver> driver = rt::DriverFor(device);
  driver->Copy(device.index(), constants_.data(), image.data(), image.size(),
               rt::CopyKind::kHostToDevice, nullptr);
  driver->Synchronize(device.index(), nullptr);
}

Slots OwnTensors::After(Slots slots, std::byte* workspace) const {
  for (const Place& place : places_) {
    slots.push_back((place.is_constant ? constants_.data() : workspace) + place.offset);
  }
  return slots;
}

}  // namespace infini::ops
