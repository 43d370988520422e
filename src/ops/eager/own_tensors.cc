#include "ops/eager/own_tensors.h"

#include <algorithm>

namespace infini::ops {

OwnTensors::OwnTensors(const Binder& call, const std::vector<CheckedStep>& steps)
    : device_(call.device()), offsets_(call.own_tensors().size()) {
  PlaceConstants(call);
  PlaceIntermediates(call, steps);
}

void OwnTensors::PlaceIntermediates(const Binder& call, const std::vector<CheckedStep>& steps) {
  const size_t first_slot = call.tensors().size();
  std::vector<size_t> last_use(first_slot + offsets_.size());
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
        block = blocks.insert(blocks.end(), {space_.Reserve(bytes), bytes, 0});
      }
      block->last_use = std::max(now, last_use[output.slot]);
      offsets_[output.slot - first_slot] = block->offset;
    }
  }
}

void OwnTensors::PlaceConstants(const Binder& call) {
  for (size_t index = 0; index < offsets_.size(); ++index) {
    const rt::Buffer& data = call.own_tensors()[index].constant;
    if (data.size() == 0) continue;
    offsets_[index] = space_.Reserve(data.size());
    constants_.resize(offsets_[index] + data.size());
    std::copy_n(data.data(), data.size(), constants_.data() + offsets_[index]);
  }
}

Slots OwnTensors::SetUp(Slots slots, std::byte* workspace, void* stream) const {
  if (device_.is_cpu()) {
    std::ranges::copy(constants_, workspace);
  } else if (!constants_.empty()) {
    const std::shared_ptr<rt::Driver> driver = rt::DriverFor(device_);
    driver->Copy(device_.index(), workspace, constants_.data(), constants_.size(),
                 rt::CopyKind::kHostToDevice, stream);
    driver->Synchronize(device_.index(), stream);  // The preparation may not outlive the call.
  }
  for (const size_t offset : offsets_) {
    slots.push_back(workspace + offset);
  }
  return slots;
}

}  // namespace infini::ops
