#include "engine/output_buffers.h"

#include <algorithm>

#include "base/format.h"

namespace infini::engine {
namespace {

[[noreturn]] void RefuseBuffer(const std::string& output, const std::string& fault,
                               Error::Kind kind = Error::Kind::kArgument) {
  Fail(kind, "the buffer for output \"{}\" {}", output, fault);
}

bool IsNumericTensor(const TensorSpec& spec) {
  return !spec.is_sequence && !spec.is_optional && spec.dtype != rt::DataType::kString;
}

bool MayHaveShape(const TensorSpec& spec, const rt::TensorView::Shape& shape) {
  const auto fits = [](const TensorSpec::Axis& axis, size_t size) {
    return !axis.size || static_cast<size_t>(*axis.size) == size;
  };
  return !spec.shape || std::ranges::equal(*spec.shape, shape, fits);
}

Binding CheckedBuffer(const TensorSpec& spec, const rt::TensorView& buffer, rt::Device device) {
  if (!IsNumericTensor(spec))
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

}  // namespace

OutputBuffers::OutputBuffers(const Interface& interface, const RunOptions& options,
                             std::span<const size_t> returned, std::span<const Datum> inputs,
                             rt::Device device)
    : interface_(interface), options_(options), device_(device) {
  if (options.output_buffers.empty() && !options.allocate_output) return;
  buffers_.resize(interface.outputs.size());
  for (const Datum& input : inputs) {
    if (input.tensor) inputs_.push_back(*input.tensor);
    for (size_t index = 0; input.sequence && index < input.length; ++index) {
      inputs_.push_back(Binding::Of(input.elements()[index].view));
    }
  }
  for (const auto& [name, tensor] : options.output_buffers) {
    const size_t index = interface.FindOutput(name);
    if (std::ranges::count(returned, index) == 0)
      RefuseBuffer(name, "is given, but that output is not asked for");
    Add(index, tensor);
  }
}

void OutputBuffers::Add(size_t output, const rt::TensorView& tensor) {
  const TensorSpec& spec = interface_.outputs[output];
  const Binding buffer = CheckedBuffer(spec, tensor, device_);
  for (size_t other = 0; other < buffers_.size(); ++other) {
    if (const std::optional<Binding>& earlier = buffers_[other]; earlier && Meet(buffer, *earlier))
      RefuseBuffer(spec.name, Format("overlaps that for \"{}\"", interface_.outputs[other].name));
  }
  buffers_[output] = buffer;
}

void OutputBuffers::Allocate(size_t output, const ops::Operand& result) {
  if (!options_.allocate_output || Has(output) || !IsNumericTensor(interface_.outputs[output]))
    return;
  void* memory = options_.allocate_output(output, {result.shape().begin(), result.shape().end()});
  Add(output, {memory, result.shape(), result.dtype});
}

std::byte* OutputBuffers::For(size_t output, const ops::Operand& result, Device place) {
  Allocate(output, result);
  if (!Has(output)) return nullptr;
  const Binding& buffer = buffers_[output].value();
  const bool fits = buffer.device == place && buffer.operand.shape() == result.shape();
  const auto is_met = [&](const Binding& input) { return Meet(buffer, input); };
  return fits && std::ranges::none_of(inputs_, is_met) ? buffer.data : nullptr;
}

void OutputBuffers::Fill(std::span<Datum> results, const InfiniOpsRuntime& runtime) {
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
