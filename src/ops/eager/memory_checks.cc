#include "ops/eager/memory_checks.h"

#include <algorithm>

#include "ops/eager/overlap.h"
#include "ops/rules.h"

namespace infini::ops {
namespace {

// Where each input may lie relative to the output, in bytes, if it overlaps it at all.
std::vector<std::optional<int64_t>> SafeDistances(const CheckedStep& step, const Part& output) {
  std::vector<std::optional<int64_t>> distances(step.inputs.size());
  const std::optional<size_t> only = step.op->in_place_output;
  if (only && &output != &step.outputs[*only]) return distances;
  for (const size_t index : step.op->in_place_inputs) {
    const std::optional<Part>& input = step.inputs[index];
    if (input && Coincide(input->operand, output.operand)) distances[index] = 0;
  }
  if (!step.op->joins_inputs) return distances;
  const size_t axis = ResolveAxis(step.attributes.GetInt("axis"), output.rank());
  const DataType dtype = output.operand.dtype;
  int64_t position = 0;
  for (size_t index = 0; index < step.inputs.size(); ++index) {
    const Operand& input = step.inputs[index].value().operand;
    if (Coincide(input, {dtype, {input.shape(), output.operand.strides()}})) {
      distances[index] =
          position * output.operand.strides()[axis] * static_cast<int64_t>(SizeOf(dtype));
    }
    position += input.shape()[axis];
  }
  return distances;
}

// Distances wrap around, as addresses do.
uint64_t Distance(const void* from, const void* to) {
  return reinterpret_cast<uintptr_t>(to) - reinterpret_cast<uintptr_t>(from);
}

// `distance` is between the slots' pointers.
[[gnu::noinline]] void RefuseOverlap(const Part& written, const Part& other, uint64_t distance) {
  const int64_t between =
      static_cast<int64_t>(distance) + other.byte_offset() - written.byte_offset();
  if (!Overlap(written.operand, other.operand, between)) return;
  Fail(Error::Kind::kArgument, "{} overlaps {}, which is not safe here; give it memory of its own",
       written.name, other.name);
}

[[noreturn, gnu::noinline]] void RefusePointer(const Part& part, const void* data) {
  if (data == nullptr) Fail(Error::Kind::kNullPointer, "{} is a null pointer", part.name);
  Fail(Error::Kind::kArgument, "{} is not aligned to the {} bytes of its elements", part.name,
       SizeOf(part.operand.dtype));
}

}  // namespace

MemoryChecks::Distances::Distances(const Part& from, const Part& to) {
  const Span a(from.operand);
  const Span b(to.operand);
  lowest = static_cast<uint64_t>(from.byte_offset() + a.begin - to.byte_offset() - b.begin) -
           b.bytes + 1;
  count = a.bytes + b.bytes - 1;
}

MemoryChecks::MemoryChecks(const std::vector<CheckedStep>& steps, size_t caller_slots)
    : caller_slots_(caller_slots) {
  for (const CheckedStep& step : steps) {
    for (size_t index = 0; index < step.inputs.size(); ++index) {
      if (step.IsRead(index)) AddPointer(step.inputs[index].value());
    }
    for (const Part& output : step.outputs) {
      AddPointer(output);
      if (!output.empty() && output.slot < caller_slots_) AddPairs(steps, step, output);
    }
  }
}

void MemoryChecks::AddPointer(const Part& part) {
  if (!part.empty() && part.slot < caller_slots_)
    pointers_.push_back({part.slot, SizeOf(part.operand.dtype) - 1, part});
}

void MemoryChecks::AddPairs(const std::vector<CheckedStep>& steps, const CheckedStep& step,
                            const Part& output) {
  if (OverlapsItself(output.operand.layout)) {
    Fail(
        Error::Kind::kStrides,
        "{} has shape {} and strides {}, so some of its elements share memory; an output's may not",
        output.name, ListText(output.shape()), ListText(output.operand.strides()));
  }
  const auto add = [&](const Part& other, std::optional<int64_t> safe_distance) {
    if (&other == &output || other.empty() || other.slot >= caller_slots_) return;
    if (safe_distance) *safe_distance += output.byte_offset() - other.byte_offset();
    pairs_.push_back({output, other, Distances(output, other), safe_distance});
  };
  const std::vector<std::optional<int64_t>> safe_distances = SafeDistances(step, output);
  for (const CheckedStep& other_step : steps) {
    for (size_t index = 0; index < other_step.inputs.size(); ++index) {
      // What an earlier step has read may be overwritten, and a later one may read what is updated.
      if (&other_step < &step || !other_step.IsRead(index)) continue;
      const Part& input = other_step.inputs[index].value();
      if (&other_step == &step) {
        add(input, safe_distances[index]);
      } else if (input.slot != output.slot) {
        add(input, std::nullopt);
      }
    }
    for (const Part& other : other_step.outputs) {
      add(other, std::nullopt);
    }
  }
}

void MemoryChecks::CheckOperands(const Slots& slots) const {
  for (const Pointer& pointer : pointers_) {
    const void* data = slots[pointer.slot];
    if (data == nullptr || (reinterpret_cast<uintptr_t>(data) & pointer.misalignment) != 0) {
      RefusePointer(pointer.part, data);
    }
  }
  for (const Pair& pair : pairs_) {
    const uint64_t distance = Distance(slots[pair.output.slot], slots[pair.other.slot]);
    if (pair.close.Contains(distance) && distance != pair.safe_distance) {
      RefuseOverlap(pair.output, pair.other, distance);
    }
  }
}

void MemoryChecks::CheckWorkspace(const Slots& slots, const std::byte* workspace,
                                  size_t bytes) const {
  const Part whole{"the workspace", {DataType::kUInt8, {{static_cast<int64_t>(bytes)}, {1}}}};
  for (const Pointer& pointer : pointers_) {
    const uint64_t distance = Distance(workspace, slots[pointer.slot]);
    if (Distances(whole, pointer.part).Contains(distance))
      RefuseOverlap(whole, pointer.part, distance);
  }
}

}  // namespace infini::ops
