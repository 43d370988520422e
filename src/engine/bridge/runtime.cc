#include "engine/bridge/runtime.h"

#include <utility>

#include "base/format.h"

namespace infini::engine {
namespace {

void CopyAndWait(rt::Driver& driver, rt::Device device, void* target, const void* source,
                 size_t bytes, rt::CopyKind kind, void* stream) {
  if (bytes == 0) return;
  try {
    driver.Copy(device.index(), target, source, bytes, kind, stream);
  } catch (const Error&) {
    IgnoringErrors([&] { driver.Synchronize(device.index(), stream); });
    throw;
  }
  driver.Synchronize(device.index(), stream);
}

}  // namespace

Binding Binding::Of(ops::Tensor tensor) {
  return {{tensor.dtype(), ops::Layout::Of(tensor)}, {}, static_cast<std::byte*>(tensor.data())};
}

InfiniOpsRuntime::InfiniOpsRuntime(rt::Device device, int threads, bool allow_fallback,
                                   bool reference_only)
    : device_(device),
      driver_(rt::DriverFor(device)),
      threads_(threads),
      allow_fallback_(allow_fallback),
      reference_only_(reference_only) {}

Placement InfiniOpsRuntime::Place(const ops::Definition& op,
                                  const ops::Signature& signature) const {
  if (reference_only_) {
    return {{},
            ops::ChooseKernel(op, rt::Device::Type::kCpu, signature, ops::kReferenceImplementation),
            ""};
  }
  ops::KernelChoice own = ops::ChooseKernel(op, device_.type(), signature);
  if (own.kernel == nullptr) {
    return {{}, ops::ChooseKernel(op, rt::Device::Type::kCpu, signature), own.refusals};
  }
  std::string fallback = own.kernel->name == ops::kReferenceKernel ? own.refusals : "";
  return {device_, std::move(own), std::move(fallback)};
}

std::optional<Work> InfiniOpsRuntime::PrepareCopy(rt::Device device, const ops::Operand& source,
                                                  const ops::Layout& target) const {
  std::optional<ops::PreparedCopy> copy = ops::PrepareCopy(device, source, target, threads_);
  if (!copy) return std::nullopt;
  return Work{std::make_shared<ops::PreparedKernel>(std::move(copy->prepared)), copy->kernel->name};
}

Work InfiniOpsRuntime::PrepareTransfer(size_t bytes, rt::Device target) const {
  const rt::CopyKind kind =
      target.is_cpu() ? rt::CopyKind::kDeviceToHost : rt::CopyKind::kHostToDevice;
  const auto run = [driver = driver_, device = device_, bytes, kind](const ops::Arguments& call) {
    CopyAndWait(*driver, device, call.outputs[0], call.inputs[0], bytes, kind, call.stream);
  };
  return {std::make_shared<ops::PreparedKernel>(ops::PreparedKernel{run}), "transfer"};
}

rt::Buffer InfiniOpsRuntime::Upload(const std::byte* data, size_t bytes) const {
  rt::Buffer buffer(bytes, device_);
  CopyAndWait(*driver_, device_, buffer.data(), data, bytes, rt::CopyKind::kHostToDevice, nullptr);
  return buffer;
}

ops::Array InfiniOpsRuntime::Read(const Binding& tensor, void* stream) const {
  std::byte* data = tensor.data;
  rt::Buffer staging;
  if (!tensor.device.is_cpu()) {
    const ops::Span span(tensor.operand);
    staging = rt::Buffer(span.bytes);
    CopyAndWait(*driver_, device_, staging.data(), tensor.data + span.begin, span.bytes,
                rt::CopyKind::kDeviceToHost, stream);
    data = staging.data() - span.begin;
  }
  const ops::Operand& operand = tensor.operand;
  return ops::Array::CopyOf({data, operand.shape(), operand.dtype, {}, operand.strides()});
}

std::shared_ptr<void> InfiniOpsRuntime::CreateStream() const {
  const auto destroy = [driver = driver_, index = device_.index()](void* stream) {
    IgnoringErrors([&] { driver->Synchronize(index, stream); });
    IgnoringErrors([&] { driver->DestroyStream(index, stream); });
  };
  return {driver_->CreateStream(device_.index()), destroy};
}

}  // namespace infini::engine
