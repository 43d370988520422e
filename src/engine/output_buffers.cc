#include "engine/output_buffers.h"

#include <algorithm>

#include "base/format.h"

namespace infini::engine {
namespace {

[[noreturn]] void RefuseBuffer(const std::string& output, const std::string& fault,
                               Error::Kind kind = Error::Kind::kArgument) {
  Fail(kind, "the buffer for output \"{}\" {}", output, fault);
}

bool MayHaveShape(const TensorSpec& spec, const rt::TensorView::Shape& shape) {
  const auto fits = [](const TensorSpec::Axis& axis, size_t size) {
    return !axis.size || static_cast<size_t>(*axis.size) == size;
  };
  return !spec.shape || std::ranges::equal(*spec.shape, shape, fits);
}

Binding CheckedBuffer(const TensorSpec& spec, const rt::TensorView& buffer, rt::Device device) {
  if (spec.is_sequence || spec.is_optional || spec.dtype == rt::DataType::kString)
    RefuseBuffer(spec.name, Format("cannot hold {}; leave it out", spec.TypeText()));
  if (buffer.dtype() != spec.dtype || !MayHaveShape(spec, buffer.shape())) {
    RefuseBuffer(spec.name,
                 Format("must be {}, but is {}{}", spec.TypeText(), NameOf(buffer.dtype()),
                        ListText(buffer.shape())),
                 buffer.dtype() != spec.dtype ? Error::Kind::kType : Error::Kind::kShape);
  }
  if (!buffer.device().is_cpu() && buffer.device() != device) {
    RefuseBuffer(spec.name, Format("is on {}, but the model is on {}", buffer.device().ToString(),
                                   device.ToString()));
  }
  if (!buffer.IsContiguous()) RefuseBuffer(spec.name, "must be dense, in row-major order");
  if (buffer.numel() > 0 && buffer.data() == nullptr) RefuseBuffer(spec.name, "is a null pointer");
  if (buffer.numel() > 0 && reinterpret_cast<uintptr_t>(buffer.data()) % buffer.element_size() != 0)
    RefuseBuffer(spec.name, Format("must be aligned to {} bytes", buffer.element_size()));
  return Binding::Of(buffer);
}

// Whether the ranges of their addresses meet.
bool Meet(const Binding& a, const Binding& b) {
  const ops::Span first(a.operand);
  const ops::Span second(b.operand);
  const auto start = [](const Binding& tensor, const ops::Span& span) {
    return reinterpret_cast<uintptr_t>(tensor.data) + span.begin;
  };
  return a.device == b.device && first.bytes > 0 && second.bytes > 0 &&
         start(a, first) < start(b, second) + second.bytes &&
         start(b, second) < start(a, first) + first.bytes;
}

bool MeetsInput(const Binding& buffer, const Datum& input) {
  if (input.tensor) return Meet(buffer, *input.tensor);
  return input.sequence && std::ranges::any_of(input.elements(), [&](const ops::Array& element) {
           return Meet(buffer, Binding::Of(element.view));
         });
}

}  // namespace

OutputBuffers::OutputBuffers(const Interface& interface,
                             const std::map<std::string, rt::TensorView>& given,
                             std::span<const size_t> returned, std::span<const Datum> inputs,
                             rt::Device device)
    : interface_(interface),
      buffers_(given.empty() ? 0 : interface.outputs.size()),
      unshared_(buffers_.size()) {
  for (const auto& [name, tensor] : given) {
    const size_t index = interface.FindOutput(name);
    if (std::ranges::count(returned, index) == 0)
      RefuseBuffer(name, "is given, but that output is not asked for");
    const Binding buffer = CheckedBuffer(interface.outputs[index], tensor, device);
    for (size_t other = 0; other < buffers_.size(); ++other) {
      if (const std::optional<Binding>& earlier = buffers_[other];
          earlier && Meet(buffer, *earlier))
        RefuseBuffer(name, Format("overlaps that for \"{}\"", interface.outputs[other].name));
    }
    buffers_[index] = buffer;
    if (std::ranges::none_of(inputs, [&](const Datum& input) { return MeetsInput(buffer, input); }))
      unshared_[index] = buffer;
  }
}

void OutputBuffers::Fill(std::span<Datum> results, const InfiniOpsRuntime& runtime) const {
  for (size_t index = 0; index < buffers_.size(); ++index) {
    const std::optional<Binding>& buffer = buffers_[index];
    if (!buffer) continue;
    const ops::Sizes& shape = results[index].tensor.value().operand.shape();
    if (shape == buffer->operand.shape()) continue;
    RefuseBuffer(interface_.outputs[index].name,
                 Format("has the shape {}, but these inputs give {}",
                        ListText(buffer->operand.shape()), ListText(shape)),
                 Error::Kind::kShape);
  }
  for (size_t index = 0; index < buffers_.size(); ++index) {
    const std::optional<Binding>& buffer = buffers_[index];
    if (!buffer) continue;
    runtime.CopyDense(results[index].tensor.value(), *buffer);
    results[index] = {buffer};
  }
}

}  // namespace infini::engine
