#include "ops/eager/memory_checks.h"

#include <algorithm>

#include "ops/defs/rules.h"
#include "ops/eager/overlap.h"

namespace infini::ops {
namespace {

// Where each input may lie relative to the output, in bytes, if it overlaps it at all.
std::vector<std::optional<int64_t>> SafeDistances(const CheckedStep& step, const Part& output) {
  std::vector<std::optional<int64_t>> distances(step.inputs.size());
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

int64_t Distance(const std::byte* from, const std::byte* to) {
  return static_cast<int64_t>(reinterpret_cast<uintptr_t>(to) - reinterpret_cast<uintptr_t>(from));
}

// Whether the spans meet, if `b` starts `distance` bytes after `a`.
bool SpansMeet(const Span& a, const Span& b, int64_t distance) {
  return distance < a.begin + static_cast<int64_t>(a.bytes) - b.begin &&
         distance > a.begin - b.begin - static_cast<int64_t>(b.bytes);
}

}  // namespace

MemoryChecks::MemoryChecks(const std::vector<CheckedStep>& steps) {
  const auto add_use = [&](const Part& part) {
    uses_.push_back({part, part.byte_offset(), Span(part.operand), SizeOf(part.operand.dtype)});
  };
  const Part unread{.name = "", .operand = {.layout = {{0}, {1}}}};
  std::vector<size_t> first_uses;
  for (const CheckedStep& step : steps) {
    first_uses.push_back(uses_.size());
    for (size_t index = 0; index < step.inputs.size(); ++index) {
      add_use(step.IsRead(index) ? step.inputs[index].value() : unread);
    }
    std::ranges::for_each(step.outputs, add_use);
  }
  for (size_t index = 0; index < steps.size(); ++index) {
    for (size_t output = 0; output < steps[index].outputs.size(); ++output) {
      AddPairs(steps[index], first_uses[index], output);
    }
  }
}

void MemoryChecks::AddPairs(const CheckedStep& step, size_t first_use, size_t output_index) {
  const Part& output = step.outputs[output_index];
  if (output.empty()) return;
  if (OverlapsItself(output.operand.layout)) {
    Fail(
        Error::Kind::kStrides,
        "{} has shape {} and strides {}, so some of its elements share memory; an output's may not",
        output.name, ListText(output.shape()), ListText(output.operand.strides()));
  }
  const std::vector<std::optional<int64_t>> distances = SafeDistances(step, output);
  const size_t own = first_use + step.inputs.size() + output_index;
  for (size_t other = 0; other < uses_.size(); ++other) {
    if (other == own || uses_[other].span.bytes == 0) continue;
    const bool is_own_input = other >= first_use && other - first_use < distances.size();
    pairs_.push_back({own, other, is_own_input ? distances[other - first_use] : std::nullopt});
  }
}

void MemoryChecks::Run(const Slots& slots, const std::byte* workspace,
                       size_t workspace_bytes) const {
  const auto address = [&](const Use& use) { return slots[use.part.slot] + use.byte_offset; };
  for (const Use& use : uses_) {
    if (use.span.bytes == 0) continue;
    const std::byte* data = slots[use.part.slot];
    if (data == nullptr) Fail(Error::Kind::kNullPointer, "{} is a null pointer", use.part.name);
    if ((reinterpret_cast<uintptr_t>(data) & (use.element_size - 1)) != 0) {
      Fail(Error::Kind::kArgument, "{} is not aligned to the {} bytes of its elements",
           use.part.name, use.element_size);
    }
    if (workspace_bytes == 0) continue;
    const Operand bytes{DataType::kUInt8, {{static_cast<int64_t>(workspace_bytes)}, {1}}};
    const int64_t distance = Distance(workspace, address(use));
    if (SpansMeet(Span(bytes), use.span, distance) && Overlap(bytes, use.part.operand, distance)) {
      Fail(Error::Kind::kArgument, "the workspace overlaps {}", use.part.name);
    }
  }
  for (const Pair& pair : pairs_) {
    const Use& output = uses_[pair.output];
    const Use& other = uses_[pair.other];
    const int64_t distance = Distance(address(output), address(other));
    if (SpansMeet(output.span, other.span, distance) && distance != pair.safe_distance) {
      CheckPair(pair, distance);
    }
  }
}

void MemoryChecks::CheckPair(const Pair& pair, int64_t distance) const {
  const Part& output = uses_[pair.output].part;
  const Part& other = uses_[pair.other].part;
  if (!Overlap(output.operand, other.operand, distance)) return;
  Fail(Error::Kind::kArgument, "{} overlaps {}, which is not safe here; give it memory of its own",
       output.name, other.name);
}

}  // namespace infini::ops
