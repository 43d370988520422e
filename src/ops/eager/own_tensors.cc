#include "ops/eager/own_tensors.h"

#include <algorithm>
#include <cstring>
#include <random>

#include "infini/ops/random_bits.h"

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
    for (size_t at = 0; call.own_tensors()[index].is_random && at < data.size();
         at += sizeof(double)) {
      random_offsets_.push_back(offsets_[index] + at);
    }
  }
}

// From the system's entropy, so that a forked process does not repeat its parent.
std::vector<std::byte> OwnTensors::WithRandomNumbers() const {
  std::random_device entropy;
  const uint64_t key = std::uniform_int_distribution<uint64_t>()(entropy);
  std::vector<std::byte> constants = constants_;
  for (const size_t offset : random_offsets_) {
    const double number = UniformAt(key, offset, DigitsOf(DataType::kFloat64));
    std::memcpy(&constants[offset], &number, sizeof(number));
  }
  return constants;
}

Slots OwnTensors::SetUp(Slots slots, std::byte* workspace, void* stream) const {
  std::vector<std::byte> drawn;
  if (!random_offsets_.empty()) drawn = WithRandomNumbers();
  const std::vector<std::byte>& constants = drawn.empty() ? constants_ : drawn;
  if (device_.is_cpu()) {
    std::ranges::copy(constants, workspace);
  } else if (!constants.empty()) {
    const std::shared_ptr<rt::Driver> driver = rt::DriverFor(device_);
    driver->Copy(device_.index(), workspace, constants.data(), constants.size(),
                 rt::CopyKind::kHostToDevice, stream);
    driver->Synchronize(device_.index(), stream);  // The preparation may not outlive the call.
  }
  for (const size_t offset : offsets_) {
    slots.push_back(workspace + offset);
  }
  return slots;
}

}  // namespace infini::ops
