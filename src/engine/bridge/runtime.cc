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
  return {{tensor.dtype(), ops::Layout::Of(tensor)},
          tensor.device(),
          static_cast<std::byte*>(tensor.data())};
}

InfiniOpsRuntime::InfiniOpsRuntime(rt::Device device, const RuntimeSettings& settings)
    : device_(device), driver_(rt::DriverFor(device)), settings_(settings) {}

Placement InfiniOpsRuntime::Place(const ops::Definition& op, ops::Signature signature) const {
  signature.precision = settings_.precision;
  if (settings_.reference_only) {
    return {{},
            ops::ChooseKernel(op, rt::Device::Type::kCpu, signature, ops::kReferenceImplementation),
            ""};
  }
  std::string passed_over;
  if (settings_.preferred_implementation) {
    ops::KernelChoice preferred =
        ops::ChooseKernel(op, device_.type(), signature, settings_.preferred_implementation);
    if (preferred.kernel != nullptr) return {device_, std::move(preferred), ""};
    passed_over = preferred.refusals;
  }
  ops::KernelChoice own = ops::ChooseKernel(op, device_.type(), signature);
  if (own.kernel == nullptr) {
    return {{}, ops::ChooseKernel(op, rt::Device::Type::kCpu, signature), own.refusals};
  }
  if (passed_over.empty() && own.kernel->name == ops::kReferenceKernel) passed_over = own.refusals;
  return {device_, std::move(own), std::move(passed_over)};
}

std::optional<Work> InfiniOpsRuntime::PrepareCopy(rt::Device device, const ops::Operand& source,
                                                  const ops::Layout& target) const {
  std::optional<ops::PreparedCopy> copy = ops::PrepareCopy(device, source, target, threads());
  if (!copy) return std::nullopt;
  return Work{std::make_shared<ops::PreparedKernel>(std::move(copy->prepared)), copy->kernel->name};
}

Work InfiniOpsRuntime::PrepareTransfer(size_t bytes, rt::Device source, rt::Device target,
                                       bool is_queued) const {
  rt::CopyKind kind = rt::CopyKind::kDeviceToDevice;
  if (source.is_cpu()) kind = rt::CopyKind::kHostToDevice;
  if (target.is_cpu()) kind = rt::CopyKind::kDeviceToHost;
  const auto run = [=, driver = driver_, device = device_](const ops::Arguments& call) {
    if (is_queued) {
      driver->Copy(device.index(), call.outputs[0], call.inputs[0], bytes, kind, call.stream);
    } else {
      CopyAndWait(*driver, device, call.outputs[0], call.inputs[0], bytes, kind, call.stream);
    }
  };
  const ops::PreparedKernel transfer{.run = run, .can_be_captured = is_queued};
  return {std::make_shared<ops::PreparedKernel>(transfer), "transfer"};
}

bool InfiniOpsRuntime::Copy(const Binding& source, const Binding& target) const {
  const std::optional<Work> work =
      PrepareCopy(source.device, source.operand, target.operand.layout);
  if (!work || work->prepared->workspace_bytes > 0) return false;
  const void* input = source.data;
  void* output = target.data;
  work->prepared->run({&input, &output, nullptr, nullptr});
  if (!source.device.is_cpu()) driver_->Synchronize(device_.index(), nullptr);
  return true;
}

void InfiniOpsRuntime::CopyDense(const Binding& source, const Binding& target) const {
  const size_t bytes = ops::Span(source.operand).bytes;
  if (bytes == 0 || (source.data == target.data && source.device == target.device)) return;
  if (source.device.is_cpu() && target.device.is_cpu()) {
    std::copy_n(source.data, bytes, target.data);
    return;
  }
  const void* input = source.data;
  void* output = target.data;
  PrepareTransfer(bytes, source.device, target.device, false)
      .prepared->run({&input, &output, nullptr, nullptr});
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

}  // namespace infini::engine
