#include "ops/eager/host_fallback.h"

#include <set>

#include "base/format.h"
#include "base/leaf_lock.h"
#include "ops/eager/thread_state.h"
#include "ops/host/strided_loop.h"

namespace infini::ops {
namespace {

// With a slot for each operand, in order.
CheckedStep WithOwnSlots(CheckedStep step) {
  size_t slot = 0;
  for (std::optional<Part>& input : step.inputs) {
    if (input) input = Part{input->name, input->operand, slot};
    ++slot;
  }
  for (Part& output : step.outputs) {
    output = {output.name, output.operand, slot++};
  }
  return step;
}

}  // namespace

HostFallback::HostFallback(const CheckedStep& step, Device device, const Config& config)
    : device_(device),
      driver_(rt::DriverFor(device)),
      host_step_(WithOwnSlots(step), Device(), config),
      input_count_(step.inputs.size()) {
  const auto add = [&](const Part* part) {
    std::optional<Mirror>& mirror = mirrors_.emplace_back();
    if (part == nullptr || part->empty()) return;
    const auto span = Span(part->operand);
    mirror = {part->operand, span, mirror_space_.Reserve(span.bytes)};
  };
  for (size_t index = 0; index < input_count_; ++index) {
    add(step.IsRead(index) ? &step.inputs[index].value() : nullptr);
  }
  for (const Part& output : step.outputs) {
    add(&output);
  }
}

std::string_view HostFallback::name() const {
  static auto& names = *new std::set<std::string>;
  const std::string text = Format("cpu:{}", host_step_.kernel_name());
  const auto lock = LeafLock();
  return *names.insert(text).first;
}

void HostFallback::operator()(const Arguments& arguments) const {
  const OwnWorkspace host(ThisThread(), mirror_space_.bytes() + host_step_.workspace_bytes() + 1,
                          Device(), nullptr);
  Slots slots;
  for (const std::optional<Mirror>& mirror : mirrors_) {
    slots.push_back(mirror ? host.data() + mirror->offset - mirror->span.begin : host.data());
  }
  const auto wait = [&] { driver_->Synchronize(device_.index(), arguments.stream); };
  try {
    for (size_t index = 0; index < input_count_; ++index) {
      const std::optional<Mirror>& mirror = mirrors_[index];
      if (!mirror) continue;
      driver_->Copy(device_.index(), host.data() + mirror->offset,
                    arguments.input<std::byte>(index) + mirror->span.begin, mirror->span.bytes,
                    rt::CopyKind::kDeviceToHost, arguments.stream);
    }
    wait();
    host_step_.Run(slots, host.data() + mirror_space_.bytes(), nullptr);
    for (size_t index = input_count_; index < mirrors_.size(); ++index) {
      if (const std::optional<Mirror>& mirror = mirrors_[index]) {
        Upload(*mirror, static_cast<std::byte*>(slots[index]),
               arguments.outputs[index - input_count_], arguments.stream);
      }
    }
    wait();
  } catch (const Error&) {
    IgnoringErrors(wait);  // Queued copies must not outlive the host's memory.
    throw;
  }
}

// A run at a time, since the gaps of an output may hold tensors that others are writing.
void HostFallback::Upload(const Mirror& mirror, const std::byte* host, void* target,
                          void* stream) const {
  Layout forward = mirror.operand.layout;
  for (int64_t& stride : forward.strides) {
    stride = std::abs(stride);
  }
  const auto size = static_cast<int64_t>(SizeOf(mirror.operand.dtype));
  const auto copy = [&](const StridedLoop::Offsets& offsets, int64_t count = 1) {
    const int64_t offset = mirror.span.begin + offsets[0] * size;
    driver_->Copy(device_.index(), static_cast<std::byte*>(target) + offset, host + offset,
                  count * size, rt::CopyKind::kHostToDevice, stream);
  };
  const StridedLoop loop({forward});
  if (loop.steps()[0] == 1) return loop.ForEachRun(0, loop.count(), copy);
  loop.ForEachElement(0, loop.count(), copy);
}

}  // namespace infini::ops
